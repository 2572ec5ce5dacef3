import { type Command, Option } from 'commander';
import { formatMoment } from '../../core/duration.js';
import { quote } from '../../core/text.js';
import { loadStatus } from '../../link/controller/status.js';
import { type LinkReport, type Listing, reportOf } from '../../link/report.js';
import type { Access } from '../../link/secrets.js';
import { listRecords } from '../../link/store.js';
import { reconcileLinks } from '../../link/reconcile.js';
import { addExamples } from '../flags.js';
import { note, print } from '../output.js';
import { addNamespaceFlag, type NamespaceFlags, withControlPlane } from './clusters.js';
import { formatReports } from './render.js';

interface Flags extends NamespaceFlags {
  readonly output?: 'text' | 'json';
  readonly reported?: boolean;
}

async function loadReports(controlPlane: Access, { controllerNamespace, reported }: Flags): Promise<LinkReport[]> {
  if (reported) {
    const { reports, updatedAt } = await loadStatus(controlPlane, controllerNamespace);
    note(updatedAt ? `As reported ${formatMoment(updatedAt, Date.now())}.` : 'No controller has reported yet.');
    return reports;
  }
  const records = await listRecords(controlPlane, controllerNamespace);
  return (await reconcileLinks(controlPlane, records, { verify: true, readOnly: true })).map(reportOf);
}

export function defineList(command: Command): void {
  addNamespaceFlag(command)
    .description("show each link's expiry, next renewal and health, as its remote sees it")
    .addOption(new Option('-o, --output <format>', 'the format').choices(['text', 'json']))
    .option('--reported', "show the controller's last report, and contact no remote")
    .action((flags: Flags) =>
      withControlPlane(command, async (controlPlane) => {
        const links = await loadReports(controlPlane, flags);
        if (flags.output === 'json') print(JSON.stringify({ version: 1, links } satisfies Listing, undefined, 2));
        else if (links.length > 0) print(formatReports(links, Date.now()));
        else note(`There are no links in ${quote(flags.controllerNamespace)}.`);
      }),
    );
  addExamples(command, 'kubecred link list', 'kubecred link list --reported -o json');
}
