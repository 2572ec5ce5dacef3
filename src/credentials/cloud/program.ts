import { formatDuration } from '../../core/duration.js';
import { type KubecredError, systemCode } from '../../core/error.js';
import { redact } from '../../core/redact.js';
import { secretArguments, secretValues } from '../exec/call.js';
import type { CloudContext } from './context.js';

/**
 * Runs a program that a cloud's settings name, with no shell and within the limits of an exec plugin. `parse` reads
 * what it printed. `failed` gets what went wrong, to follow the program's name, and its last line on stderr.
 */
export async function runCredentialProgram<T>(
  [file = '', ...args]: readonly string[],
  { host, signal, limits = {} }: CloudContext,
  parse: (stdout: string) => T | undefined,
  failed: (outcome: string, said?: string) => KubecredError,
): Promise<T> {
  const { DEFAULT_TIMEOUT_MS, runProcess } = await import('../exec/process.js');
  const { timeout = DEFAULT_TIMEOUT_MS, background = false, unref } = limits;
  const options = { host, env: host.env, interactive: false, background, unref, timeout, signal };
  if (!file) throw failed('is empty, or has a quote that is not closed');
  const result = await runProcess({ file, args }, options).catch((error: unknown) => {
    throw failed(`failed (${systemCode(error)})`);
  });
  signal.throwIfAborted();
  const stderr = redact(result.stderr, [...secretArguments(args), ...secretValues(Object.entries(host.env))]);
  const said = stderr.trim().split('\n').at(-1);
  if (result.end === 'timeout') throw failed(`ran past its time limit of ${formatDuration(timeout)}`, said);
  if (result.code !== 0) throw failed(`failed (${result.code ?? result.signal})`, said);
  const answer = parse(result.stdout.toString());
  if (answer === undefined) throw failed('printed no credentials', said);
  return answer;
}
