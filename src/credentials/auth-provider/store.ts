import { encodeText } from '../../core/encoding.js';
import { hasCode, ignoring } from '../../core/error.js';
import { withLock } from '../../core/lock.js';
import { type Reservation, reserveWrite } from '../../core/write.js';
import { type YamlEdit, editYaml, notEditable } from '../../kubeconfig/edit.js';
import { loadKubeconfigFile, readKubeconfigBytes } from '../../kubeconfig/load.js';
import { decodeKubeconfig } from '../../kubeconfig/parse.js';
import type { OidcSpec } from '../../kubeconfig/target.js';
import type { OidcTokens } from './grant.js';

// An ID token with many groups can reach tens of kilobytes. On a nearly full disk, the refresh token is what counts.
const AMPLE_BYTES = 64 * 1024;
const LEAST_BYTES = 512;
// Space that is reserved inside a file shows as at least this many newlines at its end.
const PADDING = '\n'.repeat(LEAST_BYTES / 2);
// kubectl holds its lock for milliseconds, and tokens that have been rotated must be saved.
const SAVE_LOCK_TIMEOUT_MS = 3000;

/** The tokens in the file at this moment. Nothing if the entry is gone, or now belongs to another issuer or client. */
export async function loadTokens({ origin, user, issuer, clientId }: OidcSpec): Promise<OidcTokens | undefined> {
  const config = (await loadKubeconfigFile(origin.file))?.users.get(user)?.fields['auth-provider']?.config;
  if (config?.get('idp-issuer-url') !== issuer || config.get('client-id') !== clientId) return undefined;
  return { idToken: config.get('id-token') || undefined, refreshToken: config.get('refresh-token') || undefined };
}

async function loadTokensOrFail(spec: OidcSpec): Promise<OidcTokens> {
  const tokens = await loadTokens(spec);
  if (tokens) return tokens;
  throw notEditable(spec.origin.file, 'it no longer holds the auth-provider that the tokens belong to');
}

function withoutPadding(text: string): string {
  if (!text.endsWith(PADDING)) return text;
  const end = text.indexOf('\n', text.trimEnd().length);
  return text.slice(0, end + 1);
}

async function withTokens({ origin: { file }, user }: OidcSpec, tokens: OidcTokens): Promise<Buffer> {
  const { text, encoding } = decodeKubeconfig((await readKubeconfigBytes(file)) ?? Buffer.alloc(0), file);
  const change = (key: string, set: string | undefined): YamlEdit => ({
    path: ['users', { name: user }, 'user', 'auth-provider', 'config', key],
    quote: true,
    set: set ?? '',
  });
  const changes = [change('id-token', tokens.idToken), change('refresh-token', tokens.refreshToken)];
  return encodeText(editYaml(withoutPadding(text), file, changes), encoding);
}

/** Fails as {@link saveTokens} would, so that no refresh token is spent when its successor could not be kept. */
export function reserveSave(spec: OidcSpec, signal: AbortSignal): Promise<Reservation> {
  const { file } = spec.origin;
  const reserve = async (): Promise<Reservation> => {
    const { length } = await withTokens(spec, await loadTokensOrFail(spec));
    try {
      return reserveWrite(file, length + AMPLE_BYTES);
    } catch {
      return reserveWrite(file, length + LEAST_BYTES);
    }
  };
  return withLock(file, reserve, signal);
}

/** Saves the successors of the refresh token `spent`, unless a new login has taken its place. */
export async function saveTokens(spec: OidcSpec, tokens: OidcTokens, spent: string, space: Reservation): Promise<void> {
  const save = async (): Promise<true> => {
    if ((await loadTokensOrFail(spec)).refreshToken !== spent) return true;
    try {
      space.commit(await withTokens(spec, tokens));
    } catch (error) {
      if (!hasCode(error, 'file-unwritable')) throw error;
      // The next refresh gets another ID token.
      space.commit(await withTokens(spec, { refreshToken: tokens.refreshToken }));
    }
    return true;
  };
  const options = { timeout: SAVE_LOCK_TIMEOUT_MS };
  const isSaved = await withLock(spec.origin.file, save, undefined, options).catch(
    ignoring('kubeconfig-locked', 'file-unwritable'),
  );
  if (!isSaved) await save();
}
