// `kubecred login` for a context that exists.
import type { ConnectOptions } from '../../client/options.js';
import { usageError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { listNames, printable, quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { checkPluginPolicy } from '../../credentials/exec/policy.js';
import { resolveMethod } from '../../credentials/methods.js';
import { type StoredAccount, describeAccount, isAnother } from '../../credentials/oidc/accounts.js';
import { logInOnRequest, storedAccount } from '../../credentials/oidc/requested.js';
import { needsPerson } from '../../credentials/oidc/settings.js';
import { locateLogin } from '../../credentials/oidc/store-path.js';
import { shareLogin } from '../../gateway/agent/login.js';
import { editYaml } from '../../kubeconfig/edit.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import type { Target } from '../../kubeconfig/target.js';
import { note } from '../output.js';
import { editKubeconfigFile } from './edit-file.js';
import { type AcceptedLogin, verifyLogin } from './identity.js';
import { findSharers, findSingleSignOn, loadOwnKubeconfig, proveToken, type SingleSignOn } from './single-sign-on.js';
import { withLoginHintArg } from './stanza.js';

export function noteAccountChange(contexts: readonly string[], before?: StoredAccount, after?: StoredAccount): void {
  if (!before || !after || !isAnother(before, after)) return;
  note(
    `The account of ${listNames(contexts, Infinity)} has changed from ${describeAccount(before)} to ${describeAccount(after)}.`,
  );
}

async function saveLoginHint({ target, exec }: SingleSignOn, loginHint: string, signal: AbortSignal): Promise<void> {
  const { file } = exec.origin ?? target.origin;
  const args = withLoginHintArg(
    exec.args.map((arg) => arg.reveal()),
    loginHint,
  );
  const change = { path: ['users', { name: target.user }, 'user', 'exec', 'args'], set: args };
  await editKubeconfigFile(file, (text) => editYaml(text, file, [change]), signal);
  note(`Other contexts keep their account, so the user ${quote(target.user)} of ${printable(file)} now names its own.`);
}

/** The gateway follows the stored login by itself. */
async function logInAsPerson(
  login: SingleSignOn,
  shell: Host,
  options: ConnectOptions,
  signal: AbortSignal,
): Promise<AcceptedLogin> {
  const { target, exec, settings, host } = login;
  await checkPluginPolicy(exec.command, shell, undefined);
  const sharers = await findSharers(login, await loadOwnKubeconfig(options, shell), shell);
  const isSameUser = ({ user, auth }: Target): boolean =>
    user === target.user && auth.exec?.origin?.file === exec.origin?.file;
  const before = storedAccount(settings, host);
  const wanted = {
    isNewContext: false,
    isShared: !sharers.every(isSameUser),
    kubeconfig: target.origin.file,
    timeout: options.execTimeout,
    confirm: async (_credential: Credential, hint?: string) => (hint ? saveLoginHint(login, hint, signal) : undefined),
  };
  const { credential, account } = await logInOnRequest(settings, host, wanted, signal);
  const changed = new Set([target, ...sharers.filter(isSameUser)].map(({ context }) => context));
  noteAccountChange([...changed], before, account);
  if (!login.isWrapped) return proveToken(target, credential, shell, options, signal);
  // The program decides who this is. Its stanza may have been given a login_hint.
  const edited = await loadOwnKubeconfig(options, shell);
  return verifyLogin(resolveTarget(edited, { ...options, context: target.context }, shell), shell, options, signal);
}

/** `flags` are those of `get-token`. They change how the person logs in this once, and cannot change the login. */
export async function logIn(
  target: Target,
  host: Host,
  options: ConnectOptions,
  signal: AbortSignal,
  flags: readonly string[] = [],
): Promise<AcceptedLogin> {
  const login = findSingleSignOn(target, host, flags);
  if (login?.file && login.file === locateLogin(login.settings, login.host) && needsPerson(login.settings)) {
    return logInAsPerson(login, host, options, signal);
  }
  if (flags.length > 0) {
    const summary = login
      ? `these flags would make another login than that of ${quote(target.context)}`
      : `the context ${quote(target.context)} does not use the single sign-on of kubecred`;
    throw usageError(summary, 'To write the context again, give --server, --oidc-issuer-url and --oidc-client-id too.');
  }
  const method = resolveMethod(target, host, options);
  // A login that is read from files can only be tried.
  if (method.renewal === 'files') return verifyLogin(target, host, options, signal);
  const fetch = (): Promise<Credential> => method.source(signal, { requested: true });
  const { credential, agent } = await shareLogin(target, host, signal, fetch);
  const proof = await verifyLogin(target, host, options, signal, credential);
  if (agent) note('The agent has the new login.');
  return proof;
}
