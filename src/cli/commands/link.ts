import type { Command } from 'commander';
import { amend, usageError } from '../../core/error.js';
import { describeObject } from '../../kube/objects.js';
import { type RekeyRequest, rekeyLink } from '../../link/admin/rekey.js';
import { planRemoval, removeLink } from '../../link/admin/remove.js';
import type { Access } from '../../link/secrets.js';
import { listRecords, loadRecord } from '../../link/store.js';
import { reconcileLinks } from '../../link/reconcile.js';
import { confirm } from '../confirm.js';
import { addExamples } from '../flags.js';
import { addAddressCheckFlag, defineAdd, renewerOption } from '../link/add.js';
import {
  addNamespaceFlag,
  addRemoteFlags,
  linkRef,
  type NamespaceFlags,
  type RemoteFlags,
  withControlPlane,
  withRemote,
} from '../link/clusters.js';
import { defineList } from '../link/list.js';
import { describeTarget, printEstablished } from '../link/render.js';
import { note, print, printError, warn } from '../output.js';

function defineRenew(command: Command): void {
  addNamespaceFlag(command)
    .description("replace the consumers' tokens, due or not; it needs no login to the remote")
    .argument('[names...]', 'the links')
    .option('--all', 'every link')
    .action((names: string[], flags: NamespaceFlags & { readonly all?: boolean }) => {
      if (Boolean(flags.all) === names.length > 0) {
        throw usageError(
          'renew takes either names or --all',
          'To renew only what is due:\n  kubecred controller --once',
        );
      }
      const refs = [...new Set(names)].map((name) => linkRef(name, flags));
      return withControlPlane(command, async (controlPlane) => {
        const records = flags.all
          ? await listRecords(controlPlane, flags.controllerNamespace)
          : await Promise.all(refs.map((ref) => loadRecord(controlPlane, ref)));
        for (const { record, targets, problem } of await reconcileLinks(controlPlane, records, {
          verify: true,
          early: 'requested',
        })) {
          const { name } = record.metadata;
          for (const target of targets) if (target.written) print(`Renewed ${name} for ${describeTarget(target)}`);
          if (!problem) continue;
          printError(amend(problem, { evidence: [`Link: ${name}`] }));
          process.exitCode = 1;
        }
      });
    });
  addExamples(command, 'kubecred link renew east', 'kubecred link renew --all');
}

function defineRekey(command: Command, repair: boolean): Command {
  type Flags = RemoteFlags & Pick<RekeyRequest, 'renewer' | 'advertiseServer' | 'verifyAddress'>;
  return addAddressCheckFlag(addRemoteFlags(command))
    .argument('<name>', 'the link')
    .addOption(renewerOption('as it is'))
    .action((name: string, flags: Flags) => {
      const request = { ...flags, ...linkRef(name, flags), repair };
      return withControlPlane(command, (controlPlane) =>
        withRemote(command, controlPlane, request, async (remote) => {
          printEstablished(await rekeyLink({ controlPlane, remote }, request), repair ? 'is repaired' : 'is rotated');
          note('Its earlier tokens and renewer stop working within 10 s. A watch that is already open goes on.');
        }),
      );
    });
}

function defineRemove(command: Command): void {
  addRemoteFlags(command)
    .description("revoke a link on the remote, and delete its record and its consumers' objects")
    .argument('<name>', 'the link')
    .option('-y, --yes', 'do not ask')
    .option('--keep-remote', 'revoke nothing, for a remote that no longer exists')
    .action((name: string, flags: RemoteFlags & { readonly yes?: boolean; readonly keepRemote?: boolean }) => {
      const link = linkRef(name, flags);
      const remove = async (controlPlane: Access, remote?: Access): Promise<void> => {
        const removal = await planRemoval(controlPlane, remote, link);
        removal.warnings.forEach(warn);
        if (!flags.yes) {
          for (const object of removal.remote) note(`On the remote: ${describeObject(object)}`);
          for (const object of removal.controlPlane) note(`On the control plane: ${describeObject(object)}`);
          if (!(await confirm(`Delete these, and end link ${name}?`, controlPlane.signal))) {
            process.exitCode = 1;
            return note('Nothing was deleted.');
          }
        }
        await removeLink(controlPlane, remote, removal);
        print(`Link ${name} is removed.`);
        if (removal.remote.length > 0)
          note('Its tokens stop working within 10 s. A watch that is already open goes on.');
      };
      return withControlPlane(command, (controlPlane) =>
        flags.keepRemote
          ? remove(controlPlane)
          : withRemote(command, controlPlane, link, (remote) => remove(controlPlane, remote)),
      );
    });
  addExamples(
    command,
    'kubecred link remove east --remote-context east',
    'kubecred link remove gone --keep-remote --yes',
  );
}

export function define(command: Command): void {
  command
    .description(
      'Give operators logins to remote clusters that expire, renew themselves and survive any outage. The usual flags choose the control plane.',
    )
    .helpCommand(false);
  addExamples(
    command,
    'kubecred link add east --remote-context east --for flux -n flux-system --clusterrole view',
    'kubecred link list',
    'kubecred link rotate east --remote-context east',
  );
  defineAdd(command.command('add'));
  defineList(command.command('list'));
  defineRenew(command.command('renew'));
  addExamples(
    defineRekey(command.command('rotate'), false).description(
      'replace the renewer and every token, and revoke the old ones',
    ),
    'kubecred link rotate east --remote-context east',
    'kubecred link rotate east --remote-context east --renewer rolling',
  );
  addExamples(
    defineRekey(command.command('repair'), true)
      .description('restore a link that is revoked, stuck or moved, with new credentials and the current CA')
      .option('--advertise-server <url>', "the remote's new address"),
    'kubecred link repair east --remote-context east',
    'kubecred link repair east --remote-context east --advertise-server https://east.example.com:6443',
  );
  defineRemove(command.command('remove'));
}
