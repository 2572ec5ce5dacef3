import * as v from 'valibot';
import type { ErrorCode } from '../../core/codes/index.js';
import { KubecredError } from '../../core/error.js';
import { Secret } from '../../core/secret.js';
import type { Credential } from '../../credentials/credential.js';
import { policySchema } from '../policy/policy.js';

// What the commands say to the agent: POST /v1/NAME with JSON, over TLS on loopback, with the secret of its presence file.

export const problemSchema = v.object({
  code: v.string(),
  summary: v.string(),
  evidence: v.array(v.string()),
  fix: v.string(),
  origin: v.optional(v.object({ file: v.string(), line: v.optional(v.number()) })),
});

const loginStatusSchema = v.object({
  state: v.picklist(['unused', 'logging-in', 'ready', 'expired', 'failed']),
  identity: v.optional(v.string()),
  expiresAt: v.optional(v.string()),
  problem: v.optional(problemSchema),
  /** What a login in progress has printed. */
  prompt: v.optional(v.array(v.string())),
});

/** The login for the shell that asks. `others` are those of callers whose variables differ from its own. */
const contextStatusSchema = v.object({
  name: v.string(),
  ...loginStatusSchema.entries,
  others: v.optional(v.array(v.object({ variables: v.array(v.string()), ...loginStatusSchema.entries }))),
});

const limitsSchema = v.array(v.object({ file: v.string(), flags: v.string() }));

/** What `agent status -o json` prints. With no agent running, it has the first two fields only. */
export const statusReportSchema = v.object({
  version: v.literal(1),
  running: v.boolean(),
  pid: v.number(),
  startedAt: v.string(),
  sources: v.array(v.string()),
  kubeconfigs: v.array(v.string()),
  limits: v.optional(limitsSchema),
  contexts: v.array(contextStatusSchema),
  warnings: v.array(problemSchema),
});

export type StatusReport = v.InferOutput<typeof statusReportSchema>;

const nothing = v.object({});
const context = v.optional(v.string());
const variables = v.record(v.string(), v.string());

// An agent that does not know an operation refuses it, but it ignores a field. So what it must not ignore is a new operation.
export const OPERATIONS = {
  describe: {
    input: nothing,
    output: v.object({
      pid: v.number(),
      version: v.string(),
      startedAt: v.string(),
      sources: v.array(v.string()),
      exports: v.array(v.string()),
      limits: v.optional(limitsSchema, []),
      /** This and the next three are the flags that it was started with. */
      kubeconfig: v.optional(v.string()),
      execTimeout: v.optional(v.number()),
      requestTimeout: v.optional(v.number()),
      verbose: v.optional(v.boolean()),
    }),
  },
  status: { input: v.object({ context, variables }), output: v.object({ contexts: v.array(contextStatusSchema) }) },
  /** Brings the agent up to date. */
  sync: {
    input: nothing,
    output: v.object({ sourceProblem: v.optional(problemSchema), problems: v.array(problemSchema) }),
  },
  /** Writes a kubeconfig: for an app if `variables` are given, and otherwise for shells. */
  export: {
    input: v.object({ file: v.string(), policy: v.optional(policySchema), variables: v.optional(variables) }),
    output: nothing,
  },
  /** Process `pid` is about to log in. `key` is that of the login method. */
  pause: { input: v.object({ key: v.string(), description: v.string(), pid: v.number() }), output: nothing },
  resume: { input: v.object({ pid: v.number() }), output: nothing },
  /** Gives the agent the result of that login. The output is empty if no context has this fingerprint. */
  seed: {
    input: v.object({
      key: v.string(),
      fingerprint: v.string(),
      context: v.string(),
      variables,
      credential: v.object({
        token: v.optional(v.string()),
        certificate: v.optional(v.object({ cert: v.string(), key: v.string() })),
        expiresAt: v.optional(v.number()),
      }),
    }),
    output: v.object({ context: v.optional(contextStatusSchema) }),
  },
  forget: { input: v.object({ key: v.string() }), output: nothing },
  flush: { input: v.object({ context }), output: nothing },
} as const;

export type Operation = keyof typeof OPERATIONS;
export type Input<Name extends Operation> = v.InferOutput<(typeof OPERATIONS)[Name]['input']>;
export type Output<Name extends Operation> = v.InferOutput<(typeof OPERATIONS)[Name]['output']>;
export type Handlers = { readonly [Name in Operation]: (input: Input<Name>) => Promise<Output<Name>> };

export type Description = Output<'describe'>;
export type ContextStatus = v.InferOutput<typeof contextStatusSchema>;
export type LoginStatus = v.InferOutput<typeof loginStatusSchema>;
export type Problem = v.InferOutput<typeof problemSchema>;

/** Has no version and no body, so that any kubecred can stop any agent. The connection ends when the process does. */
export const STOP_PATH = '/stop';

export function toProblem({ code, message, evidence, fix, origin }: KubecredError): Problem {
  return { code, summary: message, evidence: [...evidence], fix, origin };
}

export function fromProblem({ code, summary, ...details }: Problem): KubecredError {
  return new KubecredError(code as ErrorCode, summary, details);
}

export function toSeed({ token, certificate, expiresAt }: Credential): Input<'seed'>['credential'] {
  return {
    token: token?.reveal(),
    certificate: certificate && { cert: certificate.cert, key: certificate.key.reveal() },
    expiresAt: expiresAt?.getTime(),
  };
}

export function fromSeed({ token, certificate, expiresAt }: Input<'seed'>['credential']): Credential {
  return {
    token: token === undefined ? undefined : new Secret(token),
    certificate: certificate && { cert: certificate.cert, key: new Secret(certificate.key) },
    expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt),
  };
}

export function versionMismatchError(): KubecredError {
  return new KubecredError('agent-version-mismatch', 'the running agent is from another version of kubecred', {
    fix: 'Restart it:\n  kubecred agent restart',
  });
}
