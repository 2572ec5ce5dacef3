import type { Host } from '../core/host.js';
import type { Target } from '../kubeconfig/target.js';
import { type CredentialCache, createCredentialCache } from './cache.js';
import { type Credential, type CredentialSource, earliest } from './credential.js';
import { createStaticSource } from './static.js';

/** Most logins need neither helpers nor OIDC, so their code is loaded at first use. */
function onDemand(load: () => Promise<CredentialSource>): CredentialSource {
  let source: Promise<CredentialSource> | undefined;
  return async (signal, occasion) => (await (source ??= load()))(signal, occasion);
}

/** A token that is renewed, beside a certificate that is re-read. */
function withCertificate(tokens: CredentialCache, certificates: CredentialCache): CredentialCache {
  const parts = new WeakMap<Credential, readonly [Credential, Credential]>();
  const tell = (verdict: 'accept' | 'reject', used: Credential): void => {
    const [token, certificate] = parts.get(used) ?? [];
    if (token) tokens[verdict](token);
    if (certificate) certificates[verdict](certificate);
  };
  return {
    async get(signal) {
      const [files, login] = [await certificates.get(signal), await tokens.get(signal)];
      const both = { ...login, certificate: files.certificate, expiresAt: earliest(login.expiresAt, files.expiresAt) };
      parts.set(both, [login, files]);
      return both;
    },
    reject: (used) => tell('reject', used),
    accept: (used) => tell('accept', used),
    state: () => tokens.state(),
    close: () => tokens.close().finally(() => certificates.close()),
  };
}

/** The credentials of a target. Nothing is read or run before the first `get`. */
export function createCredentials({ auth, endpoint }: Target, host: Host, execTimeout?: number): CredentialCache {
  const { exec, oidc } = auth;
  if (exec) {
    const source = onDemand(async () =>
      (await import('./exec.js')).createExecSource(exec, endpoint, host, execTimeout),
    );
    return createCredentialCache(source, 'login', host);
  }
  const files = createCredentialCache(createStaticSource(auth), 'files', host);
  if (!oidc) return files;
  const source = onDemand(async () => (await import('./oidc.js')).createOidcSource(oidc, host));
  const tokens = createCredentialCache(source, 'login', host);
  return auth.certificate ? withCertificate(tokens, files) : tokens;
}
