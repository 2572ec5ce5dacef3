import { formatDuration } from '../core/duration.js';
import { KubecredError, systemCode } from '../core/error.js';
import { abortable, withDeadline } from '../core/wait.js';
import { parseCredentials, toPemData } from '../kubeconfig/supplied.js';
import type { CredentialsFunction } from '../kubeconfig/target.js';
import { parseClientCertificate } from '../pki/certificates.js';
import { jwtTime } from '../pki/jwt.js';
import { NO_ACCOUNT } from './accounts.js';
import { type Credential, earliest } from './credential.js';
import { keyOf, type MethodResolver } from './method.js';
import { checkToken } from './static.js';

const DEFAULT_TIMEOUT_MS = 30_000;
const NAME = 'the credentials function';

const identities = new WeakMap<CredentialsFunction, string>();

/** The program's error may quote a secret that kubecred cannot recognise, so only its kind is kept. */
function thrownError(error: unknown): KubecredError {
  if (error instanceof KubecredError) return error;
  const isWord = (text: string | undefined): boolean => /^(?:[A-Z][A-Z_]{2,40}|[A-Za-z]{0,40}Error)$/.test(text ?? '');
  const code = [systemCode(error)].find(isWord);
  const kind = code ?? [error instanceof Error ? error.name : undefined].find(isWord) ?? 'an error';
  return new KubecredError('credentials-failed', `${NAME} threw ${kind}`, {
    details: { systemCode: code },
    fix: 'Its message is not shown, because it may hold a secret. Catch the error in the function to see it.',
  });
}

function toCredential(value: unknown): Credential {
  const { token, certificate, key, expiresAt } = parseCredentials(value, `the result of ${NAME}`);
  const toPem = (data: string): string => Buffer.from(toPemData(data), 'base64').toString();
  const pair = certificate && key ? parseClientCertificate(toPem(certificate), toPem(key), {}) : undefined;
  return {
    token: token ? checkToken(token, `the token from ${NAME}`, undefined) : undefined,
    certificate: pair?.certificate,
    expiresAt: earliest(expiresAt ?? jwtTime(token ?? '', 'exp'), pair?.expiresAt),
  };
}

/** A function that the program has passed as `credentials`. */
export const suppliedMethod: MethodResolver = ({ auth: { credentials } }, _host, options) => {
  if (!credentials) return undefined;
  const { execTimeout = DEFAULT_TIMEOUT_MS } = options;
  const timedOut = (): Error =>
    new KubecredError('credentials-timeout', `${NAME} did not return within ${formatDuration(execTimeout)}`, {
      fix: 'Find out what it waits for. To allow more time, set execTimeout.',
    });
  if (!identities.has(credentials)) identities.set(credentials, crypto.randomUUID());
  return {
    name: 'function',
    source: (closed) =>
      withDeadline(execTimeout, timedOut, closed, async (signal) => {
        const call = async (): Promise<unknown> => credentials({ signal });
        const result = call().then(toCredential, (error: unknown) => Promise.reject(thrownError(error)));
        return abortable(result, signal);
      }),
    key: keyOf('function', identities.get(credentials)),
    interaction: 'never',
    renewal: 'login',
    // What it contacts is unknown, so offline it must not be called.
    facts: () => ({ ...NO_ACCOUNT, address: NAME }),
    describe: () => NAME,
    advise: () => ({ fix: `Check what ${NAME} returns: it must be current, and for this cluster.` }),
  };
};
