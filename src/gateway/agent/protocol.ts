import * as v from 'valibot';
import type { ErrorCode } from '../../core/codes/index.js';
import { KubecredError } from '../../core/error.js';

// What the commands say to the agent: POST /v1/NAME with JSON, over TLS on loopback, with the secret of its presence file.

export const problemSchema = v.object({
  code: v.string(),
  summary: v.string(),
  evidence: v.array(v.string()),
  fix: v.string(),
  origin: v.optional(v.object({ file: v.string(), line: v.optional(v.number()) })),
});

const contextStatusSchema = v.object({
  name: v.string(),
  state: v.picklist(['unused', 'logging-in', 'ready', 'expired', 'failed']),
  identity: v.optional(v.string()),
  expiresAt: v.optional(v.string()),
  problem: v.optional(problemSchema),
});

/** What `agent status -o json` prints. With no agent running, it has the first two fields only. */
export const statusReportSchema = v.object({
  version: v.literal(1),
  running: v.boolean(),
  pid: v.number(),
  startedAt: v.string(),
  sources: v.array(v.string()),
  kubeconfigs: v.array(v.string()),
  contexts: v.array(contextStatusSchema),
  warnings: v.array(problemSchema),
});

export type StatusReport = v.InferOutput<typeof statusReportSchema>;

const nothing = v.object({});
const oneOrAll = v.object({ context: v.optional(v.string()) });

export const OPERATIONS = {
  describe: {
    input: nothing,
    output: v.object({
      pid: v.number(),
      version: v.string(),
      startedAt: v.string(),
      sources: v.array(v.string()),
      exports: v.array(v.string()),
      cwd: v.string(),
      env: v.record(v.string(), v.optional(v.string())),
      execTimeout: v.optional(v.number()),
    }),
  },
  status: { input: oneOrAll, output: v.object({ contexts: v.array(contextStatusSchema) }) },
  /** Brings the agent up to date, and writes the kubeconfig `file` if one is named. */
  sync: { input: v.object({ file: v.optional(v.string()) }), output: v.object({ problems: v.array(problemSchema) }) },
  login: {
    input: v.object({
      context: v.string(),
      fingerprint: v.string(),
      /** What the plugin gave at the user's terminal. Without it, the agent logs in by itself. */
      credential: v.optional(
        v.object({
          token: v.optional(v.string()),
          certificate: v.optional(v.object({ cert: v.string(), key: v.string() })),
          expiresAt: v.optional(v.number()),
        }),
      ),
    }),
    output: contextStatusSchema,
  },
  flush: { input: oneOrAll, output: nothing },
} as const;

export type Operation = keyof typeof OPERATIONS;
export type Input<Name extends Operation> = v.InferOutput<(typeof OPERATIONS)[Name]['input']>;
export type Output<Name extends Operation> = v.InferOutput<(typeof OPERATIONS)[Name]['output']>;
export type Handlers = { readonly [Name in Operation]: (input: Input<Name>) => Promise<Output<Name>> };

export type Description = Output<'describe'>;
export type ContextStatus = v.InferOutput<typeof contextStatusSchema>;
export type Problem = v.InferOutput<typeof problemSchema>;

/** Has no version and no body, so that any kubecred can stop any agent. The connection ends when the process does. */
export const STOP_PATH = '/stop';

export function toProblem({ code, message, evidence, fix, origin }: KubecredError): Problem {
  return { code, summary: message, evidence: [...evidence], fix, origin };
}

export function fromProblem({ code, summary, ...details }: Problem): KubecredError {
  return new KubecredError(code as ErrorCode, summary, details);
}

export const RESTART = 'kubecred agent stop && kubecred agent start';

export function versionMismatchError(): KubecredError {
  return new KubecredError('agent-version-mismatch', 'the running agent is from another version of kubecred', {
    fix: `Restart it:\n  ${RESTART}`,
  });
}
