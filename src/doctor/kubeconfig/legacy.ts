import { isMapping } from '../../core/encoding.js';
import { KubecredError, type Origin } from '../../core/error.js';
import { shellCommand } from '../../core/shell-command.js';

/** The JSON login file that came before kubeconfigs. Its keys match in any case. */
export function isLegacyAuthFile(value: unknown): boolean {
  const keys = isMapping(value) ? Object.keys(value) : [];
  return (
    keys.length > 0 &&
    keys.every((key) => /^(?:user|password|cafile|certfile|keyfile|bearertoken|insecure)$/i.test(key))
  );
}

export function legacyAuthError(file: string, origin: Origin, server = 'https://HOST:PORT'): KubecredError {
  return new KubecredError('kubeconfig-legacy-auth', 'the login is in a kubernetes_auth file, which kubectl ignores', {
    origin,
    fix: `Turn it into a kubeconfig:\n  ${shellCommand('kubecred', 'new', '--from-auth-file', file, '--server', server)}`,
  });
}
