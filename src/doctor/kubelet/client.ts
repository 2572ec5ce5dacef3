import * as v from 'valibot';
import { type ApiCall, askApi } from '../../kube/api.js';
import type { Session } from '../../client/session.js';
import { parseJson } from '../../core/encoding.js';
import { hasCode, KubecredError } from '../../core/error.js';
import { MIB } from '../../core/files.js';
import { commandInContext } from '../evidence/commands.js';

export interface ProbeAnswer {
  readonly status: number;
  readonly body: Buffer;
}

const GRACE_MS = 1000;

type ProbeRequest = Pick<ApiCall, 'path' | 'body' | 'headers' | 'limit'>;

/** The questions of one examination. After one has timed out the rest share a moment, so a hang costs one wait. */
export interface ProbeClient {
  readonly session: Session;
  /** Milliseconds for each answer. */
  readonly timeout: number;
  /** Any status is a result. */
  ask(question: ProbeRequest): Promise<ProbeAnswer>;
  /** For evidence that is good to have: nothing, unless the answer is a success of this shape. */
  tryGet<Schema extends v.GenericSchema>(
    question: ProbeRequest,
    schema: Schema,
  ): Promise<v.InferOutput<Schema> | undefined>;
  /** A line of a fix that runs a program against the context under examination. */
  command(program: 'kubectl' | 'kubecred', ...words: readonly string[]): string;
}

export function parseProbeAnswer<Schema extends v.GenericSchema>(
  { status, body }: ProbeAnswer,
  schema: Schema,
): v.InferOutput<Schema> | undefined {
  const parsed = status < 300 ? v.safeParse(schema, parseJson(body.toString())) : undefined;
  return parsed?.success ? parsed.output : undefined;
}

/** Lets a failed question pass as no answer. An abort is no failure of the question, and goes on. */
export function unanswered(error: unknown): undefined {
  if (!(error instanceof KubecredError)) throw error;
  return undefined;
}

export function createProbeClient(session: Session, timeout: number, signal: AbortSignal | undefined): ProbeClient {
  let hang: { readonly error: Error; readonly graceEnds: number } | undefined;
  const ask = async (question: ProbeRequest): Promise<ProbeAnswer> => {
    const left = hang ? Math.ceil(hang.graceEnds - performance.now()) : timeout;
    if (hang && left <= 0) throw hang.error;
    try {
      return await askApi(session, { limit: 16 * MIB, ...question, timeout: left, signal });
    } catch (error) {
      if (hasCode(error, 'request-timeout'))
        hang ??= { error, graceEnds: performance.now() + Math.min(GRACE_MS, timeout / 4) };
      throw error;
    }
  };
  return {
    session,
    timeout,
    ask,
    tryGet: (question, schema) => ask(question).then((answer) => parseProbeAnswer(answer, schema), unanswered),
    command: (program, ...words) => commandInContext(session, program, ...words),
  };
}
