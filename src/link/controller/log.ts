import { toKubecredError } from '../../core/error.js';

export type LogFields = Readonly<Record<string, string | number | boolean | undefined>>;

/** No field ever holds a secret. */
export type Log = (level: 'info' | 'warn' | 'error', message: string, fields?: LogFields) => void;

export function errorFields(error: unknown): LogFields {
  const { code, message, fix } = toKubecredError(error);
  return { code, reason: message, fix };
}
