import { formatDuration } from '../../core/duration.js';
import { amend, KubecredError, toKubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { createCredentials, resolveMethod } from '../../credentials/methods.js';
import type { Target } from '../../kubeconfig/target.js';
import { type ContextSpec, formatKubeconfig, toBase64 } from '../../kubeconfig/write.js';
import { loadTrust } from '../../transport/trust.js';
import { type Offer, targetOf } from '../contexts.js';
import { fingerprintOf } from '../upstreams.js';
import type { RunFolder } from './folder.js';
import { keepFresh, rereadTime } from './keep-fresh.js';
import { withOriginalLogins } from './originals.js';
import type { RunPlan, Supply } from './plan.js';

type Entries = Pick<ContextSpec, 'cluster' | 'user'>;

async function clusterFields({ endpoint }: Target, plan: RunPlan): Promise<Entries['cluster']> {
  const { certificateAuthority: source } = endpoint;
  return {
    server: endpoint.server,
    'certificate-authority-data': source && toBase64((await loadTrust(source, plan.host)).anchors.join('')),
    'tls-server-name': endpoint.tlsServerName,
    'insecure-skip-tls-verify': endpoint.insecure || undefined,
    'proxy-url': endpoint.proxyUrl?.reveal(),
    'disable-compression': endpoint.disableCompression || undefined,
  };
}

/** Writes only what a request presents, so a refresh token or a plugin's own secrets cannot get in. */
function writeCredential(folder: RunFolder, suffix: string, credential: Credential, { auth }: Target): Entries['user'] {
  const { token, certificate, basic } = credential;
  const [tokenFile, pemFile] = [`token${suffix}`, `client${suffix}.pem`];
  if (token) folder.write(tokenFile, token.reveal());
  // In one file, a certificate and its key are replaced in one step.
  if (certificate) folder.write(pemFile, certificate.cert + certificate.key.reveal());
  const { user, uid, groups = [], extra } = auth.impersonation ?? {};
  return {
    tokenFile: token && tokenFile,
    'client-certificate': certificate && pemFile,
    'client-key': certificate && pemFile,
    username: basic?.username,
    password: basic?.password.reveal(),
    as: user,
    'as-uid': uid,
    'as-groups': groups.length > 0 ? groups : undefined,
    'as-user-extra': extra?.size ? Object.fromEntries(extra) : undefined,
  };
}

function shortLifeProblem({ name }: Offer, credential: Credential, now: number): KubecredError | undefined {
  const [left, reread] = [(credential.expiresAt?.getTime() ?? Infinity) - now, rereadTime(credential)];
  if (left > reread) return undefined;
  const kind = credential.certificate ? 'certificate' : 'token';
  const summary = `the ${kind} of ${quote(name)} lasts ${formatDuration(Math.max(left, 0))}, less than a program takes to read the next`;
  return new KubecredError(`${kind}-life-too-short`, summary, {
    fix: `A long-running program may be refused at times. Get ${kind}s that last over ${formatDuration(reread)}, or run without --files.`,
  });
}

function impersonationProblem(offers: readonly Offer[]): KubecredError | undefined {
  const user = offers.map((offer) => targetOf(offer)?.auth.impersonation?.user).find(Boolean);
  if (!user) return undefined;
  return new KubecredError('impersonation-not-enforced', `with --files, the command is not limited to ${quote(user)}`, {
    evidence: ['It gets your own credential, and can remove the impersonation from its kubeconfig'],
    fix: 'Run without --files, so that the gateway enforces it. Or give the command its own login with kubecred issue.',
  });
}

/** Writes a kubeconfig that can be moved with its folder, and keeps the credentials beside it fresh. */
export async function supplyFiles(plan: RunPlan, signal: AbortSignal): Promise<Supply> {
  const { current, folder, host, onProblem } = plan;
  const offers = await withOriginalLogins(plan);
  const logins = new Map<string, Entries>();
  const stops: (() => unknown)[] = [];
  let written: string | undefined;

  const writeKubeconfig = (): void => {
    const contexts = offers.flatMap((offer) => {
      const target = targetOf(offer);
      const entries = target && logins.get(fingerprintOf(target));
      return entries ? [{ name: offer.name, namespace: offer.namespace, ...entries }] : [];
    });
    const text = formatKubeconfig(contexts, current);
    if (text !== written) folder.write('config', text);
    written = text;
  };

  const add = async (offer: Offer): Promise<void> => {
    const { target } = offer;
    if (target instanceof KubecredError) throw target;
    if (logins.has(fingerprintOf(target))) return;
    const suffix = logins.size === 0 ? '' : `-${logins.size + 1}`;
    const cluster = await clusterFields(target, plan);
    const method = resolveMethod(target, host, { execTimeout: plan.options.execTimeout });
    const credentials = createCredentials(method, target, host, { margin: rereadTime });
    stops.push(() => credentials.close());
    const onChange = async (credential: Credential): Promise<void> => {
      logins.set(fingerprintOf(target), { cluster, user: writeCredential(folder, suffix, credential, target) });
      writeKubeconfig();
    };
    const first = await credentials.get(signal);
    await onChange(first);
    // A certificate file beside a login is not renewed here, so only the login's own credential counts.
    const shortLife =
      method.renewal === 'login' && shortLifeProblem(offer, credentials.state().credential ?? first, host.clock.now());
    if (shortLife) onProblem(shortLife);
    stops.push(keepFresh(first, { credentials, clock: host.clock, onChange, onProblem }));
  };

  const close = async (): Promise<void> => {
    await Promise.all(stops.map(async (stop) => stop()));
  };
  for (const offer of offers) {
    try {
      await add(offer);
    } catch (error) {
      if (offer.name === current || signal.aborted) {
        await close();
        throw error;
      }
      onProblem(amend(toKubecredError(error), { evidence: [`The context ${quote(offer.name)} is left out`] }));
    }
  }
  writeKubeconfig();
  const unlimited = impersonationProblem(offers);
  if (unlimited) onProblem(unlimited);
  return { close };
}
