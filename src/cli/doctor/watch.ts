// `doctor -- COMMAND`: runs the command through a gateway, and gives doctor what that saw.
import { KubecredError } from '../../core/error.js';
import type { CommandOutcome, WatchedRequest } from '../../doctor/command/outcome.js';
import { flagForOneContext } from '../../gateway/contexts.js';
import { readReply, type Stage, withHeaders } from '../../gateway/exchange.js';
import { type PreparedRun, prepareRun } from '../../gateway/run/prepare.js';
import { FORWARDED, runChild } from '../child.js';
import type { CliOptions } from '../flags.js';

const MOST_REQUESTS = 5000;
const MOST_BODY_BYTES = 16 * 1024;
const MOST_OUTPUT_BYTES = 32 * 1024;

function observeInto(requests: WatchedRequest[]): Stage {
  return async (exchange, next) => {
    const { grant, request, upgrades, signal } = exchange;
    const classified = exchange.classify();
    const asked = {
      context: grant.context,
      method: request.method,
      path: request.url,
      access: classified instanceof KubecredError ? undefined : classified.info,
      upgrade: upgrades ? request.headers.upgrade : undefined,
    };
    const record = (answer: Partial<WatchedRequest>): void => {
      if (requests.push({ ...asked, ...answer }) > MOST_REQUESTS) requests.shift();
    };
    const answer = await next(withHeaders(exchange, { 'accept-encoding': 'identity' })).catch((error: unknown) => {
      // A request that the command itself gave up has not failed.
      if (error instanceof KubecredError && !signal.aborted) record({ error });
      throw error;
    });
    const { status, headers } = answer;
    if (status < 400) {
      record({ status });
      return answer;
    }
    const { bytes, reply } = await readReply(answer);
    record({ status, headers, body: bytes && Buffer.from(bytes.subarray(0, MOST_BODY_BYTES)) });
    return reply;
  };
}

/** All that it prints goes to stderr, so that stdout holds only the report. */
async function runToStderr(
  words: readonly string[],
  env: NodeJS.ProcessEnv,
): Promise<Pick<CommandOutcome, 'failure' | 'output'>> {
  let output = Buffer.alloc(0);
  const onOutput = (chunk: Buffer): void => {
    process.stderr.write(chunk);
    output = Buffer.concat([output, chunk]).subarray(-MOST_OUTPUT_BYTES);
  };
  const own = new Set(FORWARDED.flatMap((name) => process.listeners(name)));
  try {
    const ending = await runChild(words, env, onOutput);
    const failure = 'signal' in ending ? ending.signal : ending.code === 0 ? undefined : `exit code ${ending.code}`;
    return { failure, output: output.toString() };
  } finally {
    // Doctor goes on after the command, and signals are for it again.
    for (const name of FORWARDED)
      for (const listener of process.listeners(name)) if (!own.has(listener)) process.off(name, listener);
  }
}

export async function watchCommand(
  words: readonly string[],
  options: CliOptions,
  signal: AbortSignal,
): Promise<CommandOutcome> {
  const requests: WatchedRequest[] = [];
  // The command may choose another context, unless a flag has replaced a part of this one.
  const allContexts = !flagForOneContext(options);
  // The report explains a request that fails, so the gateway need not.
  const run = { ...options, allContexts, observe: observeInto(requests), onProblem: (): void => {} };
  let prepared: PreparedRun | undefined;
  try {
    prepared = await prepareRun(words, run, signal);
    return { words, requests, ...(await runToStderr(words, { ...process.env, ...prepared.variables })) };
  } catch (error) {
    if (error instanceof KubecredError) return { words, requests, error, output: '' };
    throw error;
  } finally {
    await prepared?.close();
  }
}
