import { createInterface } from 'node:readline';
import { parseDuration } from '../../core/duration.js';
import { ifPossible } from '../../core/files.js';
import { abortable } from '../../core/wait.js';
import type { Answer } from '../../gateway/approval/protocol.js';

export interface AnswerLines {
  /** Call it when a question has been shown. It resolves to nothing at the end of input. */
  next(signal: AbortSignal): Promise<string | undefined>;
  /** Resolves once the input has ended, and each of its lines has been taken. */
  readonly ended: Promise<void>;
  close(): void;
}

export const GRANT_MS = 15 * 60_000;
const MAX_GRANT_MS = 12 * 3_600_000;
// Nobody can have read a question in this time, so the line was meant for the one before it.
const READING_MS = 500;

const SCOPES: readonly (readonly [RegExp, Answer['scope']])[] = [
  [/^y(?:es)?$/, 'yes'],
  [/^no?$/, 'no'],
  [/^k(?:ind)?$/, 'kind'],
  [/^a(?:ll)?$/, 'all'],
];

/** `y`, `n`, `k` or `a`. The last two can have a duration, as in `a 5m`. Nothing for any other line. */
export function parseAnswer(line: string): Answer | undefined {
  const [word = '', time, ...more] = line.trim().toLowerCase().split(/\s+/);
  const scope = SCOPES.find(([pattern]) => pattern.test(word))?.[1];
  if (!scope || more.length > 0) return undefined;
  if (scope === 'yes' || scope === 'no') return time ? undefined : { scope, duration: 0 };
  const duration = time
    ? ifPossible(() => parseDuration(/^\d+$/.test(time) ? `${time}m` : time, 'the answer'))
    : GRANT_MS;
  return duration && duration <= MAX_GRANT_MS ? { scope, duration } : undefined;
}

/** A pipe may hold its answers ahead of the questions. A person's answer counts only for the question on the screen. */
export function readAnswerLines(input: NodeJS.ReadStream): AnswerLines {
  const reader = createInterface({ input, terminal: false });
  const lines: string[] = [];
  let [isClosed, keepsEarly, readableAt] = [false, !input.isTTY, 0];
  let wake: (() => void) | undefined;
  let end = (): void => {};
  const ended = new Promise<void>((resolve) => (end = resolve));
  reader.on('line', (line) => {
    if (wake ? performance.now() >= readableAt : keepsEarly) lines.push(line);
    else if (wake) process.stdout.write('That came with the question, so it is ignored. Answer again: ');
    // As for `yes |`.
    if (lines.length > 1000) reader.pause();
    if (lines.length > 0) wake?.();
  });
  reader.on('close', () => {
    isClosed = true;
    wake?.();
    if (lines.length === 0) end();
  });
  return {
    ended,
    async next(signal) {
      // After a question that was withdrawn, a late answer must not go to the next.
      if (input.isTTY && !keepsEarly && readableAt === Infinity) readableAt = performance.now() + READING_MS;
      else readableAt = 0;
      try {
        if (lines.length === 0 && !isClosed) {
          reader.resume();
          await abortable(new Promise<void>((resolve) => (wake = resolve)), signal);
        }
        keepsEarly = !input.isTTY;
        const line = lines.shift();
        if (isClosed && lines.length === 0) end();
        return line;
      } catch (error) {
        [keepsEarly, readableAt] = [false, Infinity];
        throw error;
      } finally {
        wake = undefined;
      }
    },
    close() {
      reader.close();
      input.destroy();
    },
  };
}
