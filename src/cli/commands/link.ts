import type { Command } from 'commander';
import { usageError } from '../../core/error.js';
import { listNames } from '../../core/text.js';
import { describeObject } from '../../kube/objects.js';
import { applyPlan } from '../../link/admin/apply.js';
import { planRekey, type RekeyRequest } from '../../link/admin/rekey.js';
import { planRemoval, removeLink } from '../../link/admin/remove.js';
import { reconcileLinks } from '../../link/reconcile.js';
import { type LinkSource, loadSource, specOf } from '../../link/store.js';
import { addExamples } from '../flags.js';
import { defineAdd } from '../link/add.js';
import { defineApply } from '../link/apply.js';
import {
  addNamespaceFlag,
  addRemoteFlags,
  failAlone,
  linkRef,
  type NamespaceFlags,
  type RemoteFlags,
  selectLinks,
  withClusters,
  withControlPlane,
} from '../link/clusters.js';
import { addPlanFlags, approve, ask, renewerOption } from '../link/consent.js';
import { defineExport } from '../link/export.js';
import { defineLinkList } from '../link/list.js';
import { defineManifests } from '../link/manifests.js';
import { describeConsumer, printApplied } from '../link/render.js';
import { note, print, noteWarning } from '../output.js';

function defineRenew(command: Command): void {
  addNamespaceFlag(command)
    .description("replace the consumers' tokens, due or not; it needs no login to the remote")
    .argument('[names...]', 'the links')
    .option('--all', 'every link')
    .action((names: string[], flags: NamespaceFlags & { readonly all?: boolean }) => {
      const load = selectLinks(command, names, flags, 'To renew only what is due:\n  kubecred controller --once');
      return withControlPlane(command, async (controlPlane) => {
        const states = await reconcileLinks(controlPlane, await load(controlPlane), {
          verify: true,
          early: 'requested',
        });
        for (const { source, consumers, problem } of states) {
          for (const consumer of consumers)
            if (consumer.written) print(`Renewed ${source.name} for ${describeConsumer(consumer)}`);
          if (problem) failAlone(controlPlane, source.name)(problem);
        }
      });
    });
  addExamples(command, 'kubecred link renew east', 'kubecred link renew --all');
}

function defineRekey(command: Command, repair: boolean): Command {
  type Flags = RemoteFlags & Omit<RekeyRequest, 'repair'> & { readonly all?: boolean; readonly yes?: boolean };
  return addPlanFlags(addRemoteFlags(command))
    .argument('[names...]', 'the links')
    .option('--all', 'every link, each through the context at its address')
    .addOption(renewerOption('as it is'))
    .action((names: string[], flags: Flags) => {
      const load = selectLinks(command, names, flags);
      const isOne = names.length === 1;
      if (flags.advertiseServer && !isOne)
        throw usageError('--advertise-server moves one link', 'Name that link alone.');
      return withClusters(command, async (controlPlane, remotes) => {
        const rekey = async (source: LinkSource): Promise<void> => {
          const admins = { controlPlane, remote: await remotes.of(() => specOf(source)) };
          const plan = await planRekey(admins, source, { ...flags, repair });
          if (!(await approve(plan, flags.yes, controlPlane.signal))) return;
          printApplied(await applyPlan(admins, plan), repair ? 'is repaired' : 'is rotated');
          const accounts = plan.draft.consumers.flatMap(({ serviceAccount }) => serviceAccount ?? []);
          if (accounts.length > 0) {
            noteWarning(
              `A token of ${listNames(accounts)} that was minted in another way lasts until that account is deleted.`,
            );
          }
          note(
            source.record
              ? 'Its earlier tokens and renewer stop working within 10 s. A watch that is already open goes on.'
              : 'A federated token cannot be revoked: any earlier one works until it expires, or until its bindings are deleted.',
          );
        };
        for (const source of await load(controlPlane)) {
          await (isOne ? rekey(source) : rekey(source).catch(failAlone(controlPlane, source.name)));
        }
      });
    });
}

function defineRemove(command: Command): void {
  addRemoteFlags(command)
    .description("revoke a link on the remote, and delete its record, its Link and its consumers' objects")
    .argument('<name>', 'the link')
    .option('-y, --yes', 'do not ask')
    .option('--keep-remote', 'revoke nothing, for a remote that no longer exists')
    .action((name: string, flags: RemoteFlags & { readonly yes?: boolean; readonly keepRemote?: boolean }) => {
      const link = linkRef(name, flags);
      return withClusters(command, async (controlPlane, remotes) => {
        const source = await loadSource(controlPlane, link);
        const remote = flags.keepRemote ? undefined : await remotes.of(() => specOf(source));
        const removal = await planRemoval(controlPlane, remote, source);
        removal.warnings.forEach(noteWarning);
        if (!flags.yes) {
          for (const object of removal.remote) note(`On the remote: ${describeObject(object)}`);
          for (const object of removal.controlPlane) note(`On the control plane: ${describeObject(object)}`);
        }
        if (!(await ask(`Delete these, and end link ${name}?`, flags.yes, controlPlane.signal)))
          return note('Nothing was deleted.');
        await removeLink(controlPlane, remote, removal);
        print(`Link ${name} is removed.`);
        if (removal.remote.length > 0)
          note('Its tokens stop working within 10 s. A watch that is already open goes on.');
      });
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
      'Give operators logins to remote clusters that expire, renew themselves and survive any outage. ' +
        'The control plane is the cluster where the operators run, and --context chooses it. ' +
        'Install the controller there first: see "kubecred controller manifests --help".',
    )
    .helpCommand(false);
  addExamples(
    command,
    'kubecred link add east --remote-context east --for flux -n flux-system --clusterrole admin --remote-namespace shop',
    'kubecred link export east > links/east.yaml  # a file for git',
    'kubecred link apply -f links/',
    'kubecred link list',
  );
  defineApply(command.command('apply'));
  defineAdd(command.command('add'));
  defineExport(command.command('export'));
  defineManifests(command.command('manifests'));
  defineLinkList(command.command('list'));
  defineRenew(command.command('renew'));
  addExamples(
    defineRekey(command.command('rotate'), false).description(
      'replace the renewer, the workers and every token, and revoke the old ones',
    ),
    'kubecred link rotate east --remote-context east --renewer rolling',
    'kubecred link rotate --all',
  );
  addExamples(
    defineRekey(command.command('repair'), true)
      .description('restore a link that is revoked, stuck or moved, with new credentials and the current CA')
      .option('--advertise-server <url>', "the remote's new address"),
    'kubecred link repair --all',
    'kubecred link repair east --remote-context east --advertise-server https://east.example.com:6443',
  );
  defineRemove(command.command('remove'));
}
