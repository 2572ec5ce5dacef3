import { KubecredError } from '../core/error.js';
import { Secret } from '../core/secret.js';
import type { UserFields } from './schema.js';
import { conflict, pemSource, type EffectiveEntry } from './settings.js';
import type { AuthSpec, ExecSpec, Impersonation, OidcSpec } from './target.js';

/** Go's rule: any byte but the control characters, of which only the tab is allowed. */
export function fitsInHeader(value: string): boolean {
  return !/[^\t\x20-\x7e\x80-\uffff]/.test(value);
}

export function resolveImpersonation(user: EffectiveEntry<UserFields>): Impersonation | undefined {
  const { as: name, 'as-uid': uid, 'as-groups': groups, 'as-user-extra': extra } = user.fields;
  const invalid = (summary: string, fix: string): KubecredError =>
    new KubecredError('impersonation-invalid', summary, { origin: user.originOf('as'), fix });
  if (!name && (uid || groups.length > 0 || extra.size > 0)) {
    throw invalid('groups, a uid or extras are impersonated without a user', 'Add --as, or "as:" in the kubeconfig.');
  }
  if (![name, uid, ...groups, ...[...extra.values()].flat()].every(fitsInHeader)) {
    throw invalid('an impersonated name holds a line break or control character', 'Write it on one line.');
  }
  return name ? { user: name, uid: uid || undefined, groups, extra } : undefined;
}

/** A key without a certificate is ignored, and its file is never opened. */
export function resolveCertificate(user: EffectiveEntry<UserFields>): AuthSpec['certificate'] {
  const cert = pemSource(user, 'client-certificate');
  if (!cert) return undefined;
  const key = pemSource(user, 'client-key');
  if (key) return { cert, key };
  throw new KubecredError('client-key-missing', 'a client certificate is set without its key', {
    origin: cert.origin,
    fix: 'Add client-key or client-key-data, or pass --client-key. One file may hold both.',
  });
}

export function checkOneMethod(user: EffectiveEntry<UserFields>): void {
  const { token, tokenFile, username, password, exec, 'auth-provider': provider } = user.fields;
  if ((token && password) || ((token || tokenFile) && username)) {
    throw conflict('a token', 'a username or password', user.originOf(username ? 'username' : 'password'));
  }
  if (exec && provider) throw conflict('exec', 'auth-provider', user.originOf('auth-provider'));
}

/** kubectl's order: a token or basic auth, then OIDC. Any static credential stops the plugin from running. */
export function chooseCredential(
  user: EffectiveEntry<UserFields>,
  { certificate, exec, oidc }: { certificate: AuthSpec['certificate']; exec?: ExecSpec; oidc?: OidcSpec },
): AuthSpec {
  const { token, tokenFile, username, password } = user.fields;
  if (token || tokenFile) {
    return {
      token: token ? new Secret(token) : undefined,
      tokenFile: tokenFile ? user.absolutePath('tokenFile', tokenFile) : undefined,
      certificate,
      origin: user.originOf(tokenFile ? 'tokenFile' : 'token'),
    };
  }
  if (username) {
    return { basic: { username, password: new Secret(password) }, certificate, origin: user.originOf('username') };
  }
  if (oidc) return { oidc, certificate, origin: oidc.origin };
  if (certificate) return { certificate, origin: certificate.cert.origin };
  return exec ? { exec, origin: exec.origin } : { origin: user.originOf() };
}
