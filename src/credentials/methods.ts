import type { Host } from '../core/host.js';
import type { Target } from '../kubeconfig/target.js';
import { authProviderMethod } from './auth-provider/method.js';
import { getTokenMethod } from './built-in/get-token.js';
import { standInMethod } from './built-in/stand-in.js';
import { type CacheOptions, type CredentialCache, createCredentialCache } from './cache.js';
import { type Credential, earliest } from './credential.js';
import { execMethod } from './exec/method.js';
import type { LoginMethod, MethodOptions, MethodResolver } from './method.js';
import { staticMethod } from './static.js';
import { suppliedMethod } from './supplied.js';

/** The first that recognises a target is its method. Every other target has static credentials, or none. */
const METHODS: readonly MethodResolver[] = [
  suppliedMethod,
  getTokenMethod,
  standInMethod,
  execMethod,
  authProviderMethod,
];

export function resolveMethod(target: Target, host: Host, options: MethodOptions = {}): LoginMethod {
  for (const resolve of METHODS) {
    const method = resolve(target, host, options);
    if (method) return method;
  }
  return staticMethod(target);
}

/** A token that is renewed, beside a certificate that is re-read. */
function withCertificate(tokens: CredentialCache, certificates: CredentialCache): CredentialCache {
  const parts = new WeakMap<Credential, readonly [Credential, Credential]>();
  const tell = (verdict: 'accept' | 'reject', used: Credential): void => {
    const [token, certificate] = parts.get(used) ?? [];
    if (token) tokens[verdict](token);
    if (certificate) certificates[verdict](certificate);
  };
  const join = (files: Credential, login: Credential): Credential => {
    const both = { ...login, certificate: files.certificate, expiresAt: earliest(login.expiresAt, files.expiresAt) };
    parts.set(both, [login, files]);
    return both;
  };
  return {
    get: async (signal) => join(await certificates.get(signal), await tokens.get(signal)),
    refresh: async (signal) => join(await certificates.get(signal), await tokens.refresh(signal)),
    seed: (credential) => tokens.seed(credential),
    forget: () => tokens.forget(),
    reject: (used) => tell('reject', used),
    accept: (used) => tell('accept', used),
    state: () => tokens.state(),
    close: () => tokens.close().finally(() => certificates.close()),
  };
}

/** The credentials of a target. Nothing is read or run before the first `get`. */
export function createCredentials(
  method: LoginMethod,
  target: Target,
  host: Host,
  options?: CacheOptions,
): CredentialCache {
  const own = createCredentialCache(method, host, options);
  if (method.renewal === 'files' || !target.auth.certificate) return own;
  return withCertificate(own, createCredentialCache(staticMethod(target), host));
}
