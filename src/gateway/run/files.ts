import { join } from 'node:path';
import { formatDuration } from '../../core/duration.js';
import { amend, KubecredError, toKubecredError, usageError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { createCredentials, resolveMethod } from '../../credentials/methods.js';
import type { Target } from '../../kubeconfig/target.js';
import { type ContextSpec, formatKubeconfig, toBase64 } from '../../kubeconfig/write.js';
import { loadTrust } from '../../transport/trust.js';
import { findGuards, loadGuards } from '../approval/guards.js';
import { type Offer, targetOf } from '../contexts.js';
import { loadOriginals, resolveOriginal } from '../sources.js';
import { fingerprintOf } from '../upstreams.js';
import type { RunFolder } from './folder.js';
import { keepFresh, rereadTime } from './keep-fresh.js';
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
function writeCredential(folder: RunFolder, suffix: string, credential: Credential): Entries['user'] {
  const { token, certificate, basic } = credential;
  const [tokenFile, pemFile] = [`token${suffix}`, `client${suffix}.pem`];
  if (token) folder.write(tokenFile, token.reveal());
  // In one file, a certificate and its key are replaced in one step.
  if (certificate) folder.write(pemFile, certificate.cert + certificate.key.reveal());
  return {
    tokenFile: token && tokenFile,
    // @kubernetes/client-node ignores tokenFile and would be anonymous. It reads this field, and would take a relative
    // path from its working folder. `token` cannot serve, since old releases of client-go then ignore the file.
    'token-file': token && join(folder.dir, tokenFile),
    'client-certificate': certificate && pemFile,
    'client-key': certificate && pemFile,
    username: basic?.username,
    password: basic?.password.reveal(),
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

/** The command would get the real credential, and could leave the impersonation out. */
function checkImpersonation({ name }: Offer, { auth: { impersonation } }: Target): void {
  if (!impersonation) return;
  throw usageError(
    `with --files, ${quote(name)} cannot be limited to ${quote(impersonation.user)}, since the command gets your own credential`,
    'Run without --files, so that the gateway enforces it. Or give the command its own login with kubecred issue.',
  );
}

/** With no gateway, nothing could hold a write. */
async function checkUnguarded({ name }: Offer, target: Target, host: Host): Promise<void> {
  const [guard] = await findGuards(loadGuards(host).guards, target);
  if (!guard) return;
  throw usageError(
    `with --files, writes on ${quote(name)} cannot wait for approval, and ${quote(guard.context)} is guarded`,
    'Run without --files. For a container with its own network, use --listen ADDRESS.',
  );
}

/** Inside another run or an agent's shell, the real login is in the original files. */
async function withOriginalLogins({ offers, config, options, host }: RunPlan): Promise<Offer[]> {
  let originals: ReturnType<typeof loadOriginals> | undefined;
  const load: typeof loadOriginals = (paths) => (originals ??= loadOriginals(paths));
  const withOriginal = async (offer: Offer): Promise<Offer> => {
    const context = targetOf(offer)?.context;
    if (!context) return offer;
    const original = resolveOriginal(config, { ...options, context }, host, { load });
    return { ...offer, target: await original.then(({ target }) => target, toKubecredError) };
  };
  return Promise.all(offers.map(withOriginal));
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
    checkImpersonation(offer, target);
    await checkUnguarded(offer, target, host);
    if (logins.has(fingerprintOf(target))) return;
    const suffix = logins.size === 0 ? '' : `-${logins.size + 1}`;
    const cluster = await clusterFields(target, plan);
    const method = resolveMethod(target, host, { execTimeout: plan.options.execTimeout });
    const credentials = createCredentials(method, target, host, { margin: rereadTime });
    stops.push(() => credentials.close());
    const onChange = async (credential: Credential): Promise<void> => {
      logins.set(fingerprintOf(target), { cluster, user: writeCredential(folder, suffix, credential) });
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
  return { close };
}
