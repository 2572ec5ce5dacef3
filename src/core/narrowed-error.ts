// KubecredError as programs see it: the same class, typed as a union, so that checking `code` narrows `details`.
import type { ErrorCode } from './codes/index.js';
import type { ErrorDetails, Origin } from './error.js';
import * as error from './error.js';
import type { ErrorFacts } from './facts.js';

type CommonFact = 'status' | 'systemCode' | 'retryIn';
type StatusFact = 'reason' | 'message' | 'kind' | 'group' | 'name' | 'uid' | 'causes' | 'retryAfterSeconds';
type PluginFact = 'command' | 'exitCode' | 'signal' | 'stderr' | 'apiVersion';
type SettingFact = 'file' | 'field';

type StatusCode = 'unauthorized' | 'forbidden' | 'not-found' | 'conflict' | 'api-error';
type PluginCode = Extract<ErrorCode, `exec-${string}`>;
type SettingCode = Extract<ErrorCode, 'usage' | `${'kubeconfig' | 'credentials'}-${string}`>;
type OtherCode = Exclude<ErrorCode, StatusCode | PluginCode | SettingCode | 'internal'>;

/** The other facts are `undefined` and not absent, so that a program can read any of them without checking the code. */
type Only<Fact extends keyof ErrorFacts> = Pick<ErrorFacts, Fact | CommonFact> &
  Readonly<Partial<Record<Exclude<keyof ErrorFacts, Fact | CommonFact>, undefined>>>;

interface CodedError<Code extends ErrorCode, Facts> extends Error {
  readonly name: 'KubecredError';
  readonly code: Code;
  /** What to do about it. Lines that start with two spaces are commands or settings to paste. */
  readonly fix: string;
  /** What was seen, one fact a line. */
  readonly evidence: readonly string[];
  readonly details: Facts;
  readonly origin?: Origin;
  /** The HTTP status, when a server answered. */
  readonly status?: number;
}

/**
 * Every failure of kubecred. Branch on `code`, which is stable and narrows `details`; the wording is not stable.
 * All its text is safe to print: control characters are escaped, and anything shaped like a secret is masked.
 *
 * @example
 * if (error instanceof KubecredError && error.code === 'exec-failed') console.error(error.details.stderr);
 */
export type KubecredError =
  | CodedError<StatusCode, Only<StatusFact> & { readonly status: number; readonly message: string }>
  | CodedError<PluginCode, Only<PluginFact | SettingFact>>
  | CodedError<SettingCode, Only<SettingFact>>
  | CodedError<'internal', Only<'stack'> & { readonly stack: readonly string[] }>
  | CodedError<OtherCode, Only<Exclude<keyof ErrorFacts, 'stack'>>>;

interface KubecredErrorClass {
  new (code: ErrorCode, summary: string, details: ErrorDetails): KubecredError;
  readonly prototype: KubecredError;
}

/**
 * The class of every failure of kubecred.
 *
 * @example
 * if (!(error instanceof KubecredError)) throw error;
 */
export const KubecredError: KubecredErrorClass = error.KubecredError as KubecredErrorClass;
