// Each request for a cluster's credentials makes another token in the DigitalOcean account, and it lasts a week. So all
// processes share one, in a file for each cluster and account.
import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as v from 'valibot';
import { decodeText, parseJson } from '../../core/encoding.js';
import { hasCode, KubecredError } from '../../core/error.js';
import { ifPossible, isFile, writing } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { withLock } from '../../core/lock.js';
import { checkPrivateFolder, ensurePrivateFolder, readPrivate } from '../../core/private-folder.js';
import { Secret } from '../../core/secret.js';
import { quote } from '../../core/text.js';
import { reserveWrite } from '../../core/write.js';
import type { CloudContext } from '../cloud/context.js';
import { type CloudToken, momentSchema } from '../cloud/oauth.js';
import { askCloudFor, tokenSchema } from '../cloud/service.js';
import type { RefreshContext } from '../credential.js';
import { keyOf } from '../method.js';
import { scheduleLogin } from '../schedule.js';
import { type DoAccount, loadDoAccount } from './account.js';
import { locateDoksTokens } from './folder.js';
import type { DoksSettings } from './settings.js';

const VERSION = 1;
const RESERVED_BYTES = 16 * 1024;
// For a token that cannot be stored, of which each process makes its own.
const UNSTORED_SECONDS = 3600;
// A cluster that refuses a token this new would refuse the next one too.
const TOO_NEW_TO_REPLACE_MS = 60_000;

const storedSchema = v.object({
  version: v.literal(VERSION),
  token: tokenSchema,
  receivedAt: momentSchema,
  expiresAt: momentSchema,
});

interface Stored extends CloudToken {
  readonly receivedAt: Date;
  readonly expiresAt: Date;
}

function locateToken({ cluster }: DoksSettings, { apiUrl, token }: DoAccount, host: Host): string {
  return join(locateDoksTokens(host), `${keyOf(apiUrl, cluster, token)}.json`);
}

/** A token can be made again, so a file that is damaged counts as none. */
function readStored(file: string): Stored | undefined {
  const bytes = ifPossible(() => (checkPrivateFolder(dirname(file)) ? readPrivate(file) : undefined));
  const parsed = v.safeParse(storedSchema, bytes && parseJson(decodeText(bytes)));
  return parsed.success ? { ...parsed.output, token: new Secret(parsed.output.token) } : undefined;
}

async function requestToken(
  cluster: string,
  account: DoAccount,
  context: CloudContext,
  seconds?: number,
): Promise<Stored> {
  const request = {
    service: "DigitalOcean's API",
    url: `${account.apiUrl.replace(/\/$/, '')}/v2/kubernetes/clusters/${cluster}/credentials`,
    query: { expiry_seconds: seconds?.toString() },
    headers: { authorization: `Bearer ${account.token.reveal()}` },
    fix: `Check that the cluster is in the account ${quote(account.context)}, and that its access token is current and has the scope kubernetes:access_cluster.`,
  };
  const answer = await askCloudFor(v.object({ token: tokenSchema, expires_at: momentSchema }), request, context);
  return {
    token: new Secret(answer.token),
    receivedAt: new Date(context.host.clock.now()),
    expiresAt: answer.expires_at,
  };
}

export async function getDoksToken(
  settings: DoksSettings,
  context: CloudContext,
  { refused, replacing }: RefreshContext = {},
): Promise<CloudToken> {
  const { host, signal } = context;
  const account = await loadDoAccount(settings, host);
  const file = locateToken(settings, account, host);
  const isRefused = ({ token }: Stored): boolean => refused === true && token.reveal() === replacing?.token?.reveal();
  const isFresh = (stored: Stored): boolean => {
    const [now, receivedAt] = [host.clock.now(), stored.receivedAt.getTime()];
    if (Math.abs(now - receivedAt) > TOO_NEW_TO_REPLACE_MS && isRefused(stored)) return false;
    const { renewAt, usableUntil } = scheduleLogin(stored, receivedAt);
    return now < Math.min(renewAt, usableUntil);
  };
  const held = readStored(file);
  if (held && isFresh(held)) return held;

  let made: Stored | undefined;
  const renew = async (): Promise<Stored> => {
    const latest = readStored(file);
    if (latest && isFresh(latest)) return latest;
    const space = reserveWrite(file, RESERVED_BYTES, 0o600);
    try {
      made = await requestToken(settings.cluster, account, context);
      space.commit(
        JSON.stringify({ version: VERSION, cluster: settings.cluster, ...made, token: made.token.reveal() }),
      );
      return made;
    } finally {
      space.release();
    }
  };
  try {
    ensurePrivateFolder(dirname(file));
    return await withLock(file, renew, signal);
  } catch (error) {
    if (!(error instanceof KubecredError) || signal.aborted) throw error;
    if (made) return made;
    if (held && !isRefused(held) && held.expiresAt.getTime() > host.clock.now()) return held;
    if (!hasCode(error, 'file-unwritable', 'folder-unsafe')) throw error;
    return requestToken(settings.cluster, account, context, UNSTORED_SECONDS);
  }
}

/** Resolves with whether a token was stored. */
export async function forgetDoksToken(settings: DoksSettings, host: Host): Promise<boolean> {
  const file = locateToken(settings, await loadDoAccount(settings, host), host);
  const wasStored = isFile(file);
  if (wasStored) writing(file, () => rmSync(file, { force: true }));
  return wasStored;
}
