// The clusters of `agent guard`, and the times for which `approve --for` allows writes. They are in a file of the state
// folder, which every gateway reads at each write.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import type { Session } from '../../client/session.js';
import { parseJson } from '../../core/encoding.js';
import { hasCode, KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { withLock } from '../../core/lock.js';
import { ensurePrivateFolder, readPrivate } from '../../core/private-folder.js';
import { shellCommand } from '../../core/shell-command.js';
import { writeAtomic } from '../../core/write.js';
import { locateStateFolder } from '../../credentials/state-folder.js';
import { callApi } from '../../kube/api.js';
import { readPem } from '../../kubeconfig/named-files.js';
import type { Target } from '../../kubeconfig/target.js';
import { parseCertificates } from '../../pki/certificates.js';
import { isDryRun, takesDryRun } from '../policy/body.js';
import { isWrite } from '../policy/needs.js';
import type { RequestInfo } from '../policy/request-info.js';

const guardSchema = v.object({
  context: v.string(),
  /** The kubeconfig that defines it. */
  file: v.string(),
  server: v.string(),
  /** The fingerprints of its CAs. */
  authorities: v.array(v.string()),
  /** Of the namespace kube-system, if the login was allowed to read it. */
  uid: v.optional(v.string()),
});

const unlockSchema = v.object({
  context: v.string(),
  server: v.string(),
  /** The contexts of the guards that it lifts. */
  guards: v.array(v.string()),
  /** Milliseconds since 1970. The first keeps a clock that is set back from extending it. */
  from: v.number(),
  until: v.number(),
});

const fileSchema = v.object({ version: v.literal(1), guards: v.array(guardSchema), unlocks: v.array(unlockSchema) });

export type Guard = v.InferOutput<typeof guardSchema>;
export type Unlock = v.InferOutput<typeof unlockSchema>;
export type Guards = v.InferOutput<typeof fileSchema>;

const UID_TIMEOUT_MS = 10_000;

function locateGuards(host: Host): string {
  return join(locateStateFolder(host), 'guards.json');
}

/** Only the unlocks that are in force. A file that cannot be read stops every write, since it may guard any cluster. */
export function loadGuards(host: Host): Guards {
  const file = locateGuards(host);
  const bytes = existsSync(file) ? (readPrivate(file) ?? Buffer.alloc(0)) : undefined;
  if (!bytes) return { version: 1, guards: [], unlocks: [] };
  const parsed = v.safeParse(fileSchema, parseJson(bytes.toString()));
  if (!parsed.success) {
    throw new KubecredError('guards-unreadable', 'the list of guarded clusters cannot be read', {
      origin: { file },
      fix: 'If a newer kubecred wrote it, upgrade. Otherwise remove the file, and run kubecred agent guard again for each cluster.',
    });
  }
  const now = host.clock.now();
  return { ...parsed.output, unlocks: parsed.output.unlocks.filter(({ from, until }) => from <= now && now < until) };
}

export async function updateGuards(host: Host, change: (before: Guards) => Guards): Promise<void> {
  ensurePrivateFolder(locateStateFolder(host));
  const file = locateGuards(host);
  await withLock(file, () => writeAtomic(file, `${JSON.stringify(change(loadGuards(host)), null, 2)}\n`, 0o600));
}

export function isLifted({ context }: Guard, unlocks: readonly Unlock[]): boolean {
  return unlocks.some(({ guards }) => guards.includes(context));
}

export function unlockCommand(context: string): string {
  return shellCommand('kubecred', 'approve', '--context', context, '--for', '10m');
}

/** Whether a guard applies to a request that switches no protocol. A dry run of a create or an update changes nothing. */
export function isGuardedRequest(info: RequestInfo, request: { method: string; url: string }): boolean {
  return isWrite(info) && !(takesDryRun(info) && isDryRun(request, undefined));
}

/** Spellings of one address give the same text. */
export function normalizeServer(server: string): string {
  const url = new URL(server);
  url.hostname = url.hostname.replace(/\.$/, '').replace(/^(?:localhost|\[::1\])$/, '127.0.0.1');
  return url.origin + url.pathname.replace(/\/+$/, '');
}

async function authoritiesOf({ endpoint: { certificateAuthority: source } }: Target): Promise<string[]> {
  const pem = source && (await readPem('ca', source).catch(() => undefined));
  return pem ? parseCertificates(pem).map(({ fingerprint256 }) => fingerprint256) : [];
}

const uids = new WeakMap<Session, Promise<string | undefined>>();

/** The usual identifier of a cluster. Nothing if the login is not allowed to read it. */
function readUid(session: Session): Promise<string | undefined> {
  const known = uids.get(session);
  if (known) return known;
  const call = { path: '/api/v1/namespaces/kube-system', timeout: UID_TIMEOUT_MS };
  const uid = callApi(session, call, v.object({ metadata: v.object({ uid: v.string() }) })).then(
    ({ metadata }) => metadata.uid,
    (error: unknown) => {
      if (!hasCode(error, 'forbidden', 'not-found', 'api-response-invalid')) uids.delete(session);
      return undefined;
    },
  );
  uids.set(session, uid);
  return uid;
}

export async function describeCluster(session: Session): Promise<Guard> {
  const { target } = session;
  const [authorities, uid] = await Promise.all([authoritiesOf(target), readUid(session)]);
  return {
    context: target.context,
    file: target.origin.file,
    server: normalizeServer(target.endpoint.server),
    authorities,
    uid,
  };
}

/**
 * The guards of the target's cluster, under whatever name. With another address, it is the same cluster if it has the
 * same uid or, where a uid is not known, the same CA and path, which is no proof. Without a session, no uid is read.
 */
export async function findGuards(
  guards: readonly Guard[],
  target: Target,
  session?: Session,
  { needsProof = false } = {},
): Promise<Guard[]> {
  const address = normalizeServer(target.endpoint.server);
  const isSame = async (guard: Guard): Promise<boolean> => {
    if (guard.server === address || (guard.context === target.context && guard.file === target.origin.file))
      return true;
    const uid = guard.uid && session && (await readUid(session));
    if (uid || needsProof) return Boolean(uid) && uid === guard.uid;
    const hasSamePath = new URL(guard.server).pathname === new URL(address).pathname;
    return hasSamePath && (await authoritiesOf(target)).some((fingerprint) => guard.authorities.includes(fingerprint));
  };
  const verdicts = await Promise.all(guards.map(isSame));
  return guards.filter((_, index) => verdicts[index]);
}
