// `issue list` and `issue revoke`.
import type { Command } from 'commander';
import type * as v from 'valibot';
import { printable, quote } from '../core/text.js';
import { type IssuedLogin, type issuedListSchema, listIssued } from '../issue/list.js';
import { asAdministrator } from '../issue/prepare.js';
import { revokeIssued } from '../issue/revoke.js';
import { describeObject } from '../kube/objects.js';
import { addExamples, connectOptions, formatOption } from './flags.js';
import { interruptible } from './interrupt.js';
import { printWarnings } from './issued.js';
import { formatTable, note, print, printJson } from './output.js';

function formatLogins(logins: readonly IssuedLogin[]): string {
  const time = (text?: string): string | undefined => text?.replace(/\.\d+Z$/, 'Z');
  const rows = logins.map(({ kind, name, namespace, state, issuedBy, issuedAt, expiresAt, roles }) =>
    [kind, namespace, name, state, issuedBy, time(issuedAt), time(expiresAt), roles.join(', ')].map((cell) =>
      printable(cell || '-'),
    ),
  );
  return formatTable([['KIND', 'NAMESPACE', 'NAME', 'STATE', 'ISSUED BY', 'ISSUED', 'EXPIRES', 'ROLES'], ...rows]);
}

export function defineIssueList(command: Command): void {
  command
    .description('what was issued in this cluster, by whom, with which roles and until when')
    .addOption(formatOption())
    .action(({ output }: { output?: string }) =>
      interruptible(async (signal) => {
        const options = { ...connectOptions(command), signal };
        const { logins, warnings } = await asAdministrator(options, (writer) => listIssued(writer, options.namespace));
        const listing: v.InferOutput<typeof issuedListSchema> = { version: 1, logins };
        if (output === 'json') printJson(listing);
        else if (logins.length > 0) print(formatLogins(logins));
        else note(`No login has been issued${options.namespace ? ` in ${quote(options.namespace)}` : ''}.`);
        printWarnings({ warnings });
      }),
    );
  addExamples(command, 'kubecred issue list', 'kubecred issue list -n shop -o json');
}

export function defineRevoke(command: Command): void {
  command
    .description("end an account's tokens, and remove the roles that were bound for it or for a user")
    .argument('<name>', 'NAME, serviceaccount/NAME or user/NAME')
    .option('--dry-run', 'print what would be deleted, and delete nothing')
    .action((name: string, { dryRun }: { dryRun?: boolean }) =>
      interruptible(async (signal) => {
        const options = { ...connectOptions(command), signal };
        const revoked = await asAdministrator(options, (writer) => revokeIssued(writer, name, dryRun));
        const { deleted, holder } = revoked;
        for (const object of deleted) note(`${dryRun ? 'Would delete' : 'Deleted'} ${describeObject(object)}`);
        if (deleted.length === 0) note(`There is nothing left to delete for ${quote(holder.name)}.`);
        if (!dryRun && deleted.some(({ kind }) => kind === 'Secret')) {
          note(`The tokens that were issued for ${quote(holder.name)} stop working within about 10 seconds.`);
        }
        printWarnings(revoked);
      }),
    );
  addExamples(command, 'kubecred issue revoke ci -n shop', 'kubecred issue revoke user/alice --dry-run');
}
