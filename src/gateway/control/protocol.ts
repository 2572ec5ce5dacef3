// The local control API: POST /.kubecred/v1/NAME with JSON, over TLS on loopback, with a secret as the bearer token.
// A table of operations says what each name takes and gives. Whoever does not know an operation refuses it, but
// ignores an unknown field. So what must not be ignored is a new operation.
import * as v from 'valibot';
import type { ErrorCode } from '../../core/codes/index.js';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';

export type Operations = Readonly<Record<string, { input: v.GenericSchema; output: v.GenericSchema }>>;
export type InputOf<Table extends Operations, Name extends keyof Table> = v.InferOutput<Table[Name]['input']>;
export type OutputOf<Table extends Operations, Name extends keyof Table> = v.InferOutput<Table[Name]['output']>;

/** The signal fires when the caller disconnects. */
export type HandlersOf<Table extends Operations> = {
  readonly [Name in keyof Table]: (input: InputOf<Table, Name>, signal: AbortSignal) => Promise<OutputOf<Table, Name>>;
};

export type Ask<Table extends Operations> = <Name extends keyof Table & string>(
  name: Name,
  input: InputOf<Table, Name>,
) => Promise<OutputOf<Table, Name>>;

export const CONTROL_PATH = '/.kubecred/v1/';

export const nothing = v.object({});

export const problemSchema = v.object({
  code: v.string(),
  summary: v.string(),
  evidence: v.array(v.string()),
  fix: v.string(),
  origin: v.optional(v.object({ file: v.string(), line: v.optional(v.number()) })),
});

export type Problem = v.InferOutput<typeof problemSchema>;

export function toProblem({ code, message, evidence, fix, origin }: KubecredError): Problem {
  return { code, summary: message, evidence: [...evidence], fix, origin };
}

export function fromProblem({ code, summary, ...details }: Problem): KubecredError {
  return new KubecredError(code as ErrorCode, summary, details);
}

export function versionMismatchError(): KubecredError {
  return new KubecredError('agent-version-mismatch', 'the running agent is from another version of kubecred', {
    fix: 'Restart it:\n  kubecred agent restart',
  });
}

/** Calls the handler that the URL names. */
export function perform<Table extends Operations>(
  table: Table,
  handlers: HandlersOf<Table>,
  { url, body, signal }: { readonly url: string; readonly body: string; readonly signal: AbortSignal },
): Promise<unknown> {
  const [name, operation] = Object.entries(table).find(([known]) => url === CONTROL_PATH + known) ?? [];
  const input = operation && v.safeParse(operation.input, parseJson(body));
  if (!name || !input?.success) return Promise.reject(versionMismatchError());
  return handlers[name as keyof Table](input.output as never, signal);
}

/** `post` sends one request. */
export function createAsk<Table extends Operations>(
  table: Table,
  post: (path: string, input: unknown) => Promise<{ readonly status: number; readonly body: Buffer }>,
): Ask<Table> {
  return async (name, input) => {
    const { status, body } = await post(CONTROL_PATH + name, input);
    const value = parseJson(body.toString());
    if (status !== 200) throw v.is(problemSchema, value) ? fromProblem(value) : versionMismatchError();
    const parsed = v.safeParse(table[name]?.output ?? v.never(), value);
    if (!parsed.success) throw versionMismatchError();
    return parsed.output as never;
  };
}
