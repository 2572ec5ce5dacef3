// `kubecred list`: what the kubeconfig and the files that it names say of each login. Nothing is run or dialled.
import { statSync } from 'node:fs';
import * as v from 'valibot';
import { formatTime } from '../core/duration.js';
import { KubecredError } from '../core/error.js';
import { ifPossible } from '../core/files.js';
import type { Host } from '../core/host.js';
import { getTokenMethod } from '../credentials/built-in/get-token.js';
import { programName } from '../credentials/exec/call.js';
import { type FixedLifetime, lifetimeOfToken, needsRenewal, renewsToken } from '../credentials/expiry.js';
import type { LoginMethod } from '../credentials/method.js';
import { resolveMethod } from '../credentials/methods.js';
import { holdsSecret } from '../credentials/stored-secret.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import { readNamedFile, readPem } from '../kubeconfig/named-files.js';
import type { Entry } from '../kubeconfig/parse.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import type { AuthSpec, Target } from '../kubeconfig/target.js';
import { invalidCertificateError } from '../pki/certificates.js';
import { parseJwt } from '../pki/jwt.js';
import { type CertificateSummary, parseSummary } from '../pki/summary.js';

const contextSchema = v.object({
  name: v.string(),
  current: v.boolean(),
  /** `certificate`, `token`, `password`, `none`, a login method such as `exec`, or `unknown` for a broken context. */
  method: v.string(),
  /** The exec plugin. */
  program: v.optional(v.string()),
  /** As the credential states it. The server may add a prefix, or use another claim. */
  identity: v.optional(v.string()),
  groups: v.optional(v.array(v.string())),
  /** The kubeconfig's `as`. */
  impersonates: v.optional(v.string()),
  /** Null for a login that renews itself, and for a credential that states no expiry. */
  expiresAt: v.nullable(v.string()),
  /** Only for a login that has an `expiresAt` which is near or past. */
  expiry: v.optional(v.picklist(['expiring', 'expired'])),
  renews: v.boolean(),
  /** Whether the kubeconfig holds a key, a token or a password, also for a plugin. */
  storedSecret: v.boolean(),
  /** Why the context cannot be used as it is written. */
  problem: v.optional(v.object({ code: v.string(), message: v.string() })),
});

/** The output of `list -o json`. */
export const contextListSchema = v.object({ version: v.literal(1), contexts: v.array(contextSchema) });

export type ListedContext = v.InferOutput<typeof contextSchema>;

/** Reading a pipe could wait for ever, and would take what it holds from its real reader. */
function isStream(file: string): boolean {
  const stats = ifPossible(() => statSync(file));
  return stats !== undefined && !stats.isFile() && !stats.isDirectory();
}

async function loadSummary({ certificate }: AuthSpec): Promise<CertificateSummary | undefined> {
  if (!certificate || ('file' in certificate.cert && isStream(certificate.cert.file))) return undefined;
  const pem = await readPem('client-certificate', certificate.cert);
  return parseSummary(pem) ?? Promise.reject(invalidCertificateError(pem, certificate.cert.origin));
}

async function loadToken({ token, tokenFile, oidc, origin }: AuthSpec): Promise<string | undefined> {
  if (!tokenFile) return (token ?? oidc?.idToken)?.reveal();
  if (isStream(tokenFile)) return undefined;
  const read = await readNamedFile('token-file', tokenFile, origin).catch((error: unknown) => {
    if (!token) throw error;
  });
  return read?.trim() || token?.reveal();
}

function staticMethodName({ certificate, token, tokenFile, basic }: AuthSpec): string {
  // The server prefers a certificate to whatever is sent beside it.
  if (certificate) return 'certificate';
  if (token || tokenFile) return 'token';
  return basic ? 'password' : 'none';
}

/** As it is written. Whether kubecred would stand in for another program depends on PATH, which is not searched. */
function methodOf(target: Target, host: Host): Pick<LoginMethod, 'name' | 'renewal'> | undefined {
  if (target.auth.exec) return getTokenMethod(target, host, {}) ?? { name: 'exec', renewal: 'login' };
  return target.auth.oidc && resolveMethod(target, host);
}

async function describeLogin(
  { name, current, storedSecret }: Pick<ListedContext, 'name' | 'current' | 'storedSecret'>,
  target: Target,
  host: Host,
): Promise<ListedContext> {
  const { auth } = target;
  const method = methodOf(target, host);
  const isRenewed = method !== undefined && renewsToken({ target, method });
  const [certificate, token] = [await loadSummary(auth), await loadToken(auth)];
  const { startsAt, expiresAt } = token && !isRenewed ? lifetimeOfToken(token) : {};
  const life: FixedLifetime | undefined = certificate
    ? { ...certificate, kind: 'client-certificate' }
    : expiresAt && { kind: 'token', startsAt, expiresAt };
  const claims = token ? parseJwt(token) : undefined;
  const names = [certificate?.user, claims?.email, claims?.sub, auth.basic?.username];
  const now = host.clock.now();
  const isNear = life && needsRenewal(life, target, now);
  return {
    name,
    current,
    method: method?.name ?? staticMethodName(auth),
    program: auth.exec && programName(auth.exec.command),
    identity: names.find((each) => typeof each === 'string'),
    groups: certificate && [...certificate.groups],
    impersonates: auth.impersonation?.user,
    expiresAt: life ? formatTime(life.expiresAt) : null,
    expiry: life && isNear ? (life.expiresAt.getTime() <= now ? 'expired' : 'expiring') : undefined,
    renews: isRenewed && !auth.certificate,
    storedSecret,
  };
}

export async function describeContext(config: Kubeconfig, name: string, host: Host): Promise<ListedContext> {
  const { user: userName = '', cluster: clusterName = '' } = config.contexts.get(name)?.fields ?? {};
  const [user, cluster] = [config.users.get(userName)?.fields, config.clusters.get(clusterName)?.fields];
  const inAddress = [cluster?.server, cluster?.['proxy-url']].some((url = '') => /\/\/[^/:]*:[^/]+@/.test(url));
  const storedSecret = inAddress || (user !== undefined && holdsSecret(user));
  const current = name === config.currentContext;
  try {
    return await describeLogin({ name, current, storedSecret }, resolveTarget(config, { context: name }, host), host);
  } catch (error) {
    if (!(error instanceof KubecredError)) throw error;
    const problem = { code: error.code, message: error.message };
    return { name, current, method: 'unknown', expiresAt: null, renews: false, storedSecret, problem };
  }
}

const compare = (first: string, second: string): number => Number(first > second) - Number(first < second);
const stageOf = ({ expiresAt, problem }: ListedContext): string => expiresAt ?? (problem ? 'broken' : 'none');

/** What ends first comes first: by expiry, then those that are broken, then by name. */
function compareUrgency(a: ListedContext, b: ListedContext): number {
  return compare(stageOf(a), stageOf(b)) || compare(a.name, b.name);
}

/** Finding the line of each field costs as much as the rest of resolving a context, and the list shows none. */
function withoutLines<Fields>(entries: ReadonlyMap<string, Entry<Fields>>): Map<string, Entry<Fields>> {
  return new Map([...entries].map(([name, entry]) => [name, { ...entry, originOf: () => ({ file: entry.file }) }]));
}

export async function listContexts(config: Kubeconfig, host: Host): Promise<ListedContext[]> {
  const { clusters, users, contexts } = config;
  const entries = { clusters: withoutLines(clusters), users: withoutLines(users), contexts: withoutLines(contexts) };
  const plain = { ...config, ...entries };
  const listed: ListedContext[] = [];
  for (const name of contexts.keys()) listed.push(await describeContext(plain, name, host));
  return listed.sort(compareUrgency);
}
