// What the user's own commands ask of the agent, through the control API.
import * as v from 'valibot';
import { Secret } from '../../core/secret.js';
import type { Credential } from '../../credentials/credential.js';
import { type HandlersOf, type InputOf, nothing, type OutputOf, problemSchema } from '../control/protocol.js';
import { limitsSchema } from './limits.js';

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

const flagsSchema = v.array(v.object({ file: v.string(), flags: v.string() }));

const guardsSchema = v.array(
  v.object({
    context: v.string(),
    server: v.string(),
    /** Set while `approve --for` allows writes. */
    unlockedUntil: v.optional(v.string()),
  }),
);

/** What `agent status -o json` prints. With no agent running, it has the first two fields only. */
export const statusReportSchema = v.object({
  version: v.literal(1),
  running: v.boolean(),
  pid: v.number(),
  startedAt: v.string(),
  sources: v.array(v.string()),
  kubeconfigs: v.array(v.string()),
  limits: v.optional(flagsSchema),
  guards: v.optional(guardsSchema),
  contexts: v.array(contextStatusSchema),
  warnings: v.array(problemSchema),
});

export type StatusReport = v.InferOutput<typeof statusReportSchema>;

const context = v.optional(v.string());
const variables = v.record(v.string(), v.string());

export const OPERATIONS = {
  describe: {
    input: nothing,
    output: v.object({
      pid: v.number(),
      version: v.string(),
      startedAt: v.string(),
      sources: v.array(v.string()),
      /** The first is the kubeconfig for shells with no limits. */
      exports: v.array(v.string()),
      limits: flagsSchema,
      guards: guardsSchema,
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
  /** Writes a kubeconfig for an app, or for a shell with limits. `shell` is the agent's kubeconfig that it has now. */
  grant: {
    input: v.object({
      app: v.optional(v.object({ file: v.string(), variables })),
      shell: v.optional(v.string()),
      limits: limitsSchema,
      dropsLimits: v.boolean(),
    }),
    output: v.object({ file: v.string(), flags: v.string(), hadFlags: v.string() }),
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

type Table = typeof OPERATIONS;
export type Input<Name extends keyof Table> = InputOf<Table, Name>;
export type Output<Name extends keyof Table> = OutputOf<Table, Name>;
export type Handlers = HandlersOf<Table>;

export type Description = Output<'describe'>;
export type ContextStatus = v.InferOutput<typeof contextStatusSchema>;
export type LoginStatus = v.InferOutput<typeof loginStatusSchema>;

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
