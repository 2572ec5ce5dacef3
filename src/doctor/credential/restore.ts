import { commandFor } from '../../core/shell-command.js';
import { printable } from '../../core/text.js';
import type { CheckState } from '../check.js';
import { isEditable } from '../evidence/commands.js';
import { contentOf } from '../evidence/disk.js';
import { editRepair, type Repair, userPath } from '../repair/change.js';
import type { Adjustment } from '../trial/adjustment.js';

export interface RestoredToken {
  readonly adjustment: Adjustment;
  readonly fix: string;
  readonly repair?: Repair;
}

/** Text that is base64 of a token. That of random bytes is almost never printable. */
function decodeOnce(token: string): string {
  const decoded = /^[\w+/-]{12,}={0,2}$/.test(token) ? Buffer.from(token, 'base64').toString('latin1').trim() : '';
  return /^(?:Bearer )?[!-~]+$/.test(decoded) ? decoded : token;
}

function removeStrayText(token: string): string {
  return token
    .trim()
    .replace(/^b?["'`“‘](.*)["'`”’]$/s, '$1')
    .replace(/^(?:Authorization:\s*)?Bearer\s/i, '')
    .replace(/[^!-~]/g, '')
    .replace(/(?:%|\\[nr]|[,;])+$/, '');
}

/** The configured token without what copying has added, and decoded. Nothing if that changes nothing. */
export function restoreToken(state: CheckState): RestoredToken | undefined {
  const { target, method, selection, host, options } = state;
  const { token, tokenFile } = target.auth;
  const written = (tokenFile && contentOf(tokenFile).toString().trim()) || token?.reveal();
  if (!written || method.renewal !== 'files') return undefined;
  const clean = removeStrayText(written);
  const restored = removeStrayText(decodeOnce(decodeOnce(clean)));
  if (!restored || restored === written) return undefined;
  const isEncoded = restored !== clean;
  const adjustment = { what: isEncoded ? 'the token decoded from base64' : 'the token alone', token: restored };
  const advice = isEncoded
    ? 'Decode the token with base64 -d'
    : 'Write the token alone, with nothing around or inside it';
  const { user } = selection;
  if (tokenFile || !user || !isEditable(state))
    return { adjustment, fix: `${advice}${tokenFile ? `, in ${printable(tokenFile)}` : ''}.` };
  // A command of kubectl would have the token in an argument.
  const { kubeconfig, context } = state.gateway ?? options;
  const given = { kubeconfig, context, cluster: options.cluster, user: options.user };
  const flags = Object.entries(given).flatMap(([name, value]) => (value ? `--${name}=${value}` : []));
  return {
    adjustment,
    fix: `${advice}. Doctor can do that:\n  ${commandFor(host, 'kubecred', 'doctor', '--fix', '--yes', ...flags)}`,
    repair: editRepair(user.file, `write ${adjustment.what}`, [{ path: userPath(user.name, 'token'), set: restored }]),
  };
}
