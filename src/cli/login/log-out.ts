import type { ConnectOptions } from '../../client/options.js';
import { amend, hasCode, KubecredError } from '../../core/error.js';
import { writing } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { removeTree } from '../../core/private-folder.js';
import { listNames, printable, quote } from '../../core/text.js';
import { locateDoksTokens } from '../../credentials/doks/folder.js';
import { resolveMethod } from '../../credentials/methods.js';
import { logOutOfIssuer } from '../../credentials/oidc/logout.js';
import type { ClientSettings } from '../../credentials/oidc/settings.js';
import { type ListedLogin, listStoredLogins } from '../../credentials/oidc/store.js';
import { forgetLogin } from '../../gateway/agent/login.js';
import type { Target } from '../../kubeconfig/target.js';
import { note, printWarning } from '../output.js';
import { findSharers, findSingleSignOn, loadOwnKubeconfig, type SingleSignOn, targetsOf } from './single-sign-on.js';

/** Ends the login of `target`, which the contexts of `sharers` have too. Resolves as `LoginMethod.logOut`. */
async function endLogin(
  target: Target,
  sharers: readonly Target[],
  host: Host,
  options: ConnectOptions,
  signal: AbortSignal,
): Promise<boolean | undefined> {
  const names = listNames(new Set([target, ...sharers].map(({ context }) => context)), Infinity);
  try {
    const hadLogin = await resolveMethod(target, host, options).logOut?.(signal);
    if (hadLogin) note(`Logged out of ${names}.`);
    return hadLogin;
  } catch (error) {
    throw hasCode(error, 'oidc-revoke-failed') ? amend(error, { evidence: [`It was the login of ${names}`] }) : error;
  } finally {
    // The agent forgets last, or it would read the stored login again. It also forgets if the issuer fails.
    await forgetLogin(target, host, signal);
  }
}

export async function logOut(target: Target, host: Host, options: ConnectOptions, signal: AbortSignal): Promise<void> {
  const login = findSingleSignOn(target, host);
  const sharers = login ? await findSharers(login, await loadOwnKubeconfig(options, host), host) : [];
  const hadLogin = await endLogin(target, sharers, host, options, signal);
  const context = quote(target.context);
  if (hadLogin === false) note(`You were not logged in to ${context}.`);
  if (hadLogin !== undefined) return;
  const source = resolveMethod(target, host, options).describe() || 'the kubeconfig';
  note(`kubecred stores no login for ${context}. Its credential is from ${source}, and stays valid.`);
}

/** A stored login holds no client secret, and an older one no CA, so a context with its issuer can supply those. */
function clientOf({ client }: ListedLogin, known: readonly SingleSignOn[]): ClientSettings {
  const related = known.map(({ settings }) => settings).filter(({ issuer }) => issuer === client.issuer);
  const certificateAuthorities = [client, ...related].flatMap((each) => each.certificateAuthorities);
  return related.find(({ clientId }) => clientId === client.clientId) ?? { ...client, certificateAuthorities };
}

/** Ends the login of every context, and then every stored login that no context has. One failure stops no other. */
export async function logOutOfAll(host: Host, options: ConnectOptions, signal: AbortSignal): Promise<void> {
  const failures: KubecredError[] = [];
  const keepFailure = (error: unknown): undefined => {
    if (!(error instanceof KubecredError) || signal.aborted) throw error;
    failures.push(error);
  };
  const own = await loadOwnKubeconfig(options, host).catch(keepFailure);
  const targets = own ? targetsOf(own, host) : [];
  const known = targets.flatMap((target) => findSingleSignOn(target, host) ?? []);
  const outcomes: (boolean | undefined)[] = [];
  const seen = new Set<string>();
  for (const target of targets) {
    const [method, login] = [resolveMethod(target, host, options), findSingleSignOn(target, host)];
    const id = login?.file ?? method.key;
    if (method.renewal === 'files' || seen.has(id)) continue;
    seen.add(id);
    const sharers = own && login ? await findSharers(login, own, host) : [];
    outcomes.push(await endLogin(target, sharers, host, options, signal).catch(keepFailure));
  }
  for (const stored of listStoredLogins(host)) {
    const hadLogin = await logOutOfIssuer(clientOf(stored, known), stored.store, host, signal).catch(keepFailure);
    if (hadLogin)
      note(`Logged out of a login at ${printable(stored.client.issuer)} that no context of this kubeconfig has.`);
    outcomes.push(hadLogin);
  }
  // DigitalOcean's tokens cannot be revoked.
  writing(locateDoksTokens(host), () => removeTree(locateDoksTokens(host)));
  const last = failures.pop();
  for (const failure of failures) printWarning(failure);
  if (last) throw last;
  if (!outcomes.includes(true)) note('No login was stored.');
}
