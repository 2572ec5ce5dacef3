import { access, constants, realpath } from 'node:fs/promises';
import { dirname } from 'node:path';
import { encodeText } from '../../core/encoding.js';
import { unwritable } from '../../core/files.js';
import { writeAtomic } from '../../core/write.js';
import { editYaml } from '../../kubeconfig/edit.js';
import { loadKubeconfigFile, readKubeconfigBytes } from '../../kubeconfig/load.js';
import { decodeKubeconfig } from '../../kubeconfig/parse.js';
import type { OidcSpec } from '../../kubeconfig/target.js';
import type { OidcTokens } from './grant.js';

/** The tokens in the file at this moment. Nothing if the entry is gone, or now belongs to another issuer or client. */
export async function loadTokens({ origin, user, issuer, clientId }: OidcSpec): Promise<OidcTokens | undefined> {
  const config = (await loadKubeconfigFile(origin.file))?.users.get(user)?.fields['auth-provider']?.config;
  if (config?.get('idp-issuer-url') !== issuer || config.get('client-id') !== clientId) return undefined;
  return { idToken: config.get('id-token') || undefined, refreshToken: config.get('refresh-token') || undefined };
}

async function withTokens({ origin: { file }, user }: OidcSpec, tokens: OidcTokens): Promise<Buffer> {
  const { text, encoding } = decodeKubeconfig((await readKubeconfigBytes(file)) ?? Buffer.alloc(0), file);
  const changes = Object.entries({ 'id-token': tokens.idToken, 'refresh-token': tokens.refreshToken }).flatMap(
    ([key, set]) =>
      set ? { path: ['users', { name: user }, 'user', 'auth-provider', 'config', key], set, quote: true as const } : [],
  );
  const edited = editYaml(text, file, changes);
  return encodeText(edited, encoding);
}

/** Fails as {@link saveTokens} would, so that no refresh token is spent when its successor could not be kept. */
export async function checkSavable(spec: OidcSpec): Promise<void> {
  await withTokens(spec, {});
  const { file } = spec.origin;
  await realpath(file)
    .then((real) => Promise.all([real, dirname(real)].map((path) => access(path, constants.W_OK))))
    .catch((error: unknown) => Promise.reject(unwritable(file, error)));
}

/** The caller holds the file's lock. */
export async function saveTokens(spec: OidcSpec, tokens: OidcTokens): Promise<void> {
  writeAtomic(spec.origin.file, await withTokens(spec, tokens));
}
