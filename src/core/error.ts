import type { ErrorCode } from './codes/index.js';
import { redact } from './redact.js';
import { printable, printableLines } from './text.js';

/** Where a setting was written. */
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
  /** Only for errors that cannot quote their input, such as those of the operating system. */
  readonly cause?: unknown;
}

/**
 * Every failure of kubecred. Branch on `code`, which is stable; the wording is not.
 * All its text is safe to print: control characters are escaped, and anything shaped like a secret is masked.
 */
export class KubecredError extends Error {
  override readonly name = 'KubecredError';
  readonly code: ErrorCode;
  readonly fix: string;
  readonly evidence: readonly string[];
  declare readonly origin?: Origin;
  declare readonly status?: number;

  constructor(code: ErrorCode, summary: string, { fix, evidence = [], origin, status, cause }: ErrorDetails) {
    super(printable(redact(summary)), cause === undefined ? undefined : { cause });
    this.code = code;
    this.fix = printableLines(redact(fix));
    this.evidence = evidence.map((line) => printable(redact(line)));
    if (origin) this.origin = origin;
    if (status) this.status = status;
  }
}

/** The same error with further evidence after its own, and any other detail replaced. */
export function amend(error: KubecredError, details: Partial<ErrorDetails>): KubecredError {
  const { code, message, fix, origin, status, cause } = error;
  const evidence = [...error.evidence, ...(details.evidence ?? [])];
  return new KubecredError(code, message, { fix, origin, status, cause, ...details, evidence });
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

/** For the outermost layer. An unknown error's message may quote its input, so only its kind is kept. */
export function toKubecredError(error: unknown): KubecredError {
  if (error instanceof KubecredError) return error;
  const kind = systemCode(error) ?? (error instanceof Error ? error.name : typeof error);
  const thrownIn = error instanceof Error ? /^ {4}at (?:async )?([\w.<>]+) /m.exec(error.stack ?? '')?.[1] : undefined;
  return new KubecredError('internal', `unexpected ${kind}${thrownIn ? ` in ${thrownIn}` : ''}`, {
    fix: 'This is a fault in kubecred. Please report it, with the command that you ran.',
  });
}
