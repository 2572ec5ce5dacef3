import type { ErrorCode } from './codes/index.js';
import type { ErrorFacts } from './facts.js';
import { redact } from './redact.js';
import { printable, printableLines } from './text.js';

/**
 * Where a setting was written.
 *
 * @example
 * if (error.origin) console.error(`${error.origin.file}:${error.origin.line}`);
 */
export interface Origin {
  readonly file: string;
  readonly line?: number;
}

export function formatOrigin({ file, line }: Origin): string {
  return printable(line ? `${file}:${line}` : file);
}

export interface ErrorDetails {
  /** What to do about it. Lines that start with two spaces are commands or settings to paste. */
  readonly fix: string;
  /** What was seen, one fact a line. */
  readonly evidence?: readonly string[];
  readonly origin?: Origin;
  /** The HTTP status, when the server answered. */
  readonly status?: number;
  /** The facts as data. Code reads these, and never the prose. */
  readonly details?: ErrorFacts;
  /** Only for errors that cannot quote their input, such as those of the operating system. */
  readonly cause?: unknown;
}

function masked<T>(value: T): T {
  if (typeof value === 'string') return printableLines(redact(value)) as T;
  if (Array.isArray(value)) return value.map(masked) as T;
  if (typeof value !== 'object' || value === null) return value;
  const defined = Object.entries(value).filter(([, part]) => part !== undefined);
  return Object.fromEntries(defined.map(([key, part]) => [key, masked(part)])) as T;
}

/** Every failure of kubecred. Programs get it with the type in narrowed-error.ts. */
export class KubecredError extends Error {
  override readonly name = 'KubecredError';
  readonly code: ErrorCode;
  readonly fix: string;
  readonly evidence: readonly string[];
  readonly details: ErrorFacts;
  declare readonly origin?: Origin;
  declare readonly status?: number;

  constructor(code: ErrorCode, summary: string, { fix, evidence = [], origin, status, details, cause }: ErrorDetails) {
    super(printable(redact(summary)), cause === undefined ? undefined : { cause });
    this.code = code;
    this.fix = printableLines(redact(fix));
    this.evidence = evidence.map((line) => printable(redact(line)));
    this.details = masked({ status, systemCode: systemCode(cause), ...details });
    if (origin) this.origin = origin;
    if (status) this.status = status;
  }
}

/** The same error with further evidence and details after its own, and anything else replaced. */
export function amend(error: KubecredError, changes: Partial<ErrorDetails>): KubecredError {
  const { code, message, fix, origin, status, cause } = error;
  const evidence = [...error.evidence, ...(changes.evidence ?? [])];
  const details = { ...error.details, ...changes.details };
  return new KubecredError(code, message, { fix, origin, status, cause, ...changes, evidence, details });
}

export function hasCode(error: unknown, ...codes: readonly ErrorCode[]): error is KubecredError {
  return error instanceof KubecredError && codes.includes(error.code);
}

/** For `.catch`, where an error with one of these codes means only that there is no result. */
export function ignoring(...codes: readonly ErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}

/** The code of a Node or operating system error, such as `ENOENT`. */
export function systemCode(error: unknown): string | undefined {
  const code = typeof error === 'object' && error !== null && 'code' in error ? error.code : undefined;
  return typeof code === 'string' ? code : undefined;
}

export function usageError(summary: string, fix: string): KubecredError {
  return new KubecredError('usage', summary, { fix });
}

/** A message may have lines that look like frames, so the frames are taken from behind it. */
function framesOf({ stack = '', message }: Error): string[] {
  const start = stack.indexOf(message);
  const frames = start < 0 ? [] : stack.slice(start + message.length).matchAll(/^ {4}at (.*)/gm);
  return Array.from(frames, ([, frame = '']) => frame);
}

/** For the outermost layer. An unknown error's message may quote its input, so only its kind and place are kept. */
export function toKubecredError(error: unknown): KubecredError {
  if (error instanceof KubecredError) return error;
  const kind = systemCode(error) ?? (error instanceof Error ? error.name : typeof error);
  const stack = error instanceof Error ? framesOf(error) : [];
  const thrownIn = /^(?:async )?([\w.<>]+) /.exec(stack[0] ?? '')?.[1];
  return new KubecredError('internal', `unexpected ${kind}${thrownIn ? ` in ${thrownIn}` : ''}`, {
    fix: 'This is a fault in kubecred. Please report it, with the command that you ran and what it prints with -v.',
    details: { stack, systemCode: systemCode(error) },
  });
}
