import type { Command } from 'commander';
import { formatDuration, formatMoment } from '../core/duration.js';
import { usageError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import { printable, quote } from '../core/text.js';
import { describeObject } from '../kube/objects.js';
import type { IssuedCredential, OutputOptions, WrittenKubeconfig } from '../issue/options.js';
import { formatYaml } from '../kubeconfig/write.js';
import { note, noteWarning } from './output.js';

// The cluster's signer counts a long certificate's life from its start, which it puts five minutes back.
const SLACK_MS = { token: 2000, certificate: 6 * 60_000 };

export function addOutputFlags(command: Command): Command {
  return command
    .option('--out <file>', 'write the kubeconfig here, with mode 0600 (default: standard output)')
    .option('--merge', 'add to --out, or else to the kubeconfig in use')
    .option('--force', 'replace a file or an entry that this command did not write');
}

/** `--out -` is standard output, as elsewhere. */
export function outOf({ out, merge }: OutputOptions): string | undefined {
  if (out !== '-' && out !== '/dev/stdout') return out;
  if (merge) throw usageError('--merge cannot add to standard output', 'Name a file with --out.');
  return undefined;
}

export function printKubeconfig({ kubeconfig, file, context }: WrittenKubeconfig): void {
  if (!file) return void process.stdout.write(kubeconfig?.reveal() ?? '');
  note(`Wrote the context ${quote(context)} to ${printable(file)}. To check it:`);
  note(`  ${shellCommand('kubecred', 'doctor', '--kubeconfig', file, '--context', context)}`);
}

export function printWarnings({ warnings }: Pick<WrittenKubeconfig, 'warnings'>): void {
  for (const warning of warnings) noteWarning(printable(warning));
}

export function printPlan(issued: IssuedCredential): void {
  process.stdout.write(issued.objects.map(formatYaml).join('---\n'));
  note(`Dry run for ${quote(issued.username)}: nothing was created, issued or written.`);
  printWarnings(issued);
}

export function printGrant(issued: IssuedCredential, what: 'token' | 'certificate'): void {
  const { objects, created, granted, duration, username, revoke } = issued;
  for (const object of objects.filter(({ kind }) => kind !== 'CertificateSigningRequest')) {
    note(`${created.includes(object) ? 'Created' : 'Reused'} ${describeObject(object)}`);
  }
  if (granted) {
    const shorter =
      granted.lifetime < duration - SLACK_MS[what] ? `, shorter than the ${formatDuration(duration)} asked for` : '';
    const until = formatMoment(granted.expiresAt, Date.now()).replace(/ \(.*/, '');
    note(`The server confirms that the ${what} is that of ${quote(username)}.`);
    note(`Lifetime granted: ${formatDuration(granted.lifetime)}${shorter}. It expires at ${until}.`);
  }
  if (!objects.some(({ kind }) => kind.endsWith('Binding'))) {
    note(
      'No role was bound: it has only the rights that its name and groups had. Add --role or --clusterrole for more.',
    );
  }
  if (what === 'token') note('To revoke every token that this command has issued for the account:');
  else note(`A certificate cannot be revoked.${revoke.length > 0 ? ' To take away the rights bound here:' : ''}`);
  for (const line of revoke) note(`  ${line}`);
  if (what === 'token') note('"kubecred issue revoke" does that too, and also removes the bindings.');
}
