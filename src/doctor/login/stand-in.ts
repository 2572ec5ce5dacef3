import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { type BuiltIn, stanzaMethod } from '../../credentials/built-in/get-token.js';
import { cannotStandIn, findBuiltInStanza } from '../../credentials/built-in/stand-in.js';
import { formatEksArgs } from '../../credentials/eks/settings.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import type { CheckState } from '../check.js';
import { type Change, editRepair, userPath } from '../repair/change.js';
import { attempt, fail, failure, type Result, skip, warning } from '../result.js';

const INSTALL = 'Install kubecred where kubectl finds it:\n  npm install --global kubecred';

/** kubelogin's arguments stay as they are, since `get-token` takes them all. */
function rewriteOf(login: BuiltIn, user: string): Change[] {
  const command = { path: userPath(user, 'exec', 'command'), set: 'kubecred' };
  if (login.kind === 'oidc') return [command];
  return [
    command,
    { path: userPath(user, 'exec', 'args'), rename: 'args', to: ['get-token', ...formatEksArgs(login.settings)] },
  ];
}

/** kubecred needs no process for its own stanza, so its success does not show that kubectl can start one. */
function examineOwnCommand({ command, origin }: ExecSpec, { host }: CheckState): Result[] {
  if (findCommand(command, host)) return [];
  const summary = `kubectl will fail, since the exec plugin ${quote(command)} is not installed. kubecred itself does not need it`;
  return [failure('exec-not-found', summary, { origin, fix: INSTALL })];
}

/** Tries the built-in login in place of a plugin that is missing. Learns `credential`. */
export async function checkStandIn(state: CheckState): Promise<Result[]> {
  const { target, host, options, selection, results } = state;
  const stanza = findBuiltInStanza(target, host);
  if (!stanza) return [];
  const { exec, login, missing } = stanza;
  if (!missing) return examineOwnCommand(exec, state);
  if (results.some(({ code }) => code === 'exec-denied')) return [];
  const declined = ({ message }: KubecredError): Result =>
    skip(`kubecred cannot stand in for ${quote(missing)}: ${message}`);
  if (login instanceof KubecredError) return [declined(login)];

  const { source } = stanzaMethod(login, exec, host, options);
  const signal = options.signal ?? new AbortController().signal;
  const tried = options.offline ? undefined : await attempt(() => source(signal, { background: true }));
  if (cannotStandIn(tried)) return [declined(tried)];
  if (!(tried instanceof KubecredError)) state.credential = tried;

  const { user } = selection;
  const isInstalled = Boolean(findCommand('kubecred', host));
  // A copy of the real program that was found elsewhere is the smaller change.
  const canRepair = user && !results.some(({ hop, repair }) => hop === 'credential' && repair);
  const args =
    login.kind === 'eks' ? `\n  args: ${JSON.stringify(['get-token', ...formatEksArgs(login.settings)])}` : '';
  const finding = warning(
    'exec-stand-in',
    `kubecred stands in for ${quote(missing)}, but kubectl will fail without it`,
    {
      origin: exec.origin,
      evidence: state.credential ? ['kubecred got a credential by itself, and the checks below use it'] : [],
      fix: [
        ...(isInstalled ? [] : [INSTALL]),
        `Let kubectl use kubecred as its exec plugin:\n  command: kubecred${args}`,
      ].join('\n'),
    },
  );
  const repair = canRepair ? editRepair(user.file, 'run kubecred get-token', rewriteOf(login, user.name)) : undefined;
  return [{ ...finding, repair }, ...(tried instanceof KubecredError ? [fail(tried)] : [])];
}
