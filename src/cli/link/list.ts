import { type Command, Option } from 'commander';
import { usageError } from '../../core/error.js';
import { printable, quote } from '../../core/text.js';
import type { Cluster } from '../../kube/objects.js';
import { findOrphans, loadInventory, type Orphan } from '../../link/admin/orphans.js';
import { reconcileLinks } from '../../link/reconcile.js';
import { type LinkReport, type Listing, reportOf } from '../../link/report.js';
import { loadReported } from '../../link/reported.js';
import { listSources } from '../../link/store.js';
import { addExamples, formatOption } from '../flags.js';
import { formatTable, note, print, printJson, noteWarning } from '../output.js';
import { addRemoteFlags, failAlone, type RemoteFlags, type Remotes, withClusters } from './clusters.js';
import { formatReports } from './render.js';

interface Flags extends RemoteFlags {
  readonly output?: 'text' | 'json';
  readonly reported?: boolean;
  readonly orphans?: boolean;
}

async function loadReports(controlPlane: Cluster, { controllerNamespace, reported }: Flags): Promise<LinkReport[]> {
  if (reported) return loadReported(controlPlane, controllerNamespace);
  const sources = await listSources(controlPlane, controllerNamespace);
  return (await reconcileLinks(controlPlane, sources, { verify: true, readOnly: true, asker: 'administrator' })).map(
    reportOf,
  );
}

async function listLinks(controlPlane: Cluster, flags: Flags): Promise<void> {
  const links = await loadReports(controlPlane, flags);
  if (flags.output === 'json') printJson({ version: 1, links } satisfies Listing);
  else if (links.length > 0) print(formatReports(links, Date.now()));
  else note(`There are no links in ${quote(flags.controllerNamespace)}.`);
}

/** A remote that cannot be searched sets the exit code, since it may hold what was looked for. */
async function listOrphans(controlPlane: Cluster, remotes: Remotes, flags: Flags): Promise<void> {
  const inventory = await loadInventory(controlPlane, flags.controllerNamespace);
  if (!inventory.complete) {
    noteWarning(
      `You cannot list the links of every namespace, so only orphans of ${quote(inventory.namespace)} are shown.`,
    );
  }
  const orphans: Orphan[] = [];
  for (const context of await remotes.contexts()) {
    try {
      orphans.push(...(await findOrphans(inventory, await remotes.open(context))));
    } catch (error) {
      failAlone(controlPlane, context, 'Context')(error);
    }
  }
  if (flags.output === 'json') return printJson({ version: 1, orphans });
  if (orphans.length === 0) return note('No orphans were found.');
  const rows = orphans.map(({ context, name, id, ownControlPlane, anchor, objects }) =>
    [
      context,
      name || '-',
      id,
      ownControlPlane ? 'this one' : 'another',
      anchor ? 'never expires' : 'none lasting',
      String(objects),
    ].map((cell) => printable(cell)),
  );
  print(formatTable([['CONTEXT', 'LINK', 'ID', 'CONTROL PLANE', 'TOKEN', 'OBJECTS'], ...rows]));
  const caution = orphans.some(({ ownControlPlane }) => !ownControlPlane)
    ? ' Another control plane may still use its own.'
    : '';
  note(
    `To restore a link, apply its file.${caution} To revoke and delete them:\n${orphans.map(({ fix }) => `  ${fix}`).join('\n')}`,
  );
}

export function defineLinkList(command: Command): void {
  addRemoteFlags(command)
    .description("show each link's expiry, next renewal, rights and health, as its remote sees it")
    .addOption(formatOption())
    .option('--reported', 'show the status of each Link, and contact no remote')
    .addOption(
      new Option('--orphans', 'show what lost links have left, in --remote-context or in every context').conflicts(
        'reported',
      ),
    )
    .hook('preAction', () => {
      const { orphans, remoteContext, remoteKubeconfig } = command.opts<Flags>();
      if (!orphans && (remoteContext || remoteKubeconfig))
        throw usageError('list takes a remote only with --orphans', "Leave it out: each link's own token is used.");
    })
    .action((flags: Flags) =>
      withClusters(command, (controlPlane, remotes) =>
        flags.orphans ? listOrphans(controlPlane, remotes, flags) : listLinks(controlPlane, flags),
      ),
    );
  addExamples(command, 'kubecred link list', 'kubecred link list --reported -o json', 'kubecred link list --orphans');
}
