import type { Command } from 'commander';
import { quote } from '../../core/text.js';
import type { Cluster } from '../../kube/objects.js';
import { loadAuthorityStore, withAuthority } from '../../link/authority.js';
import { isRecord } from '../../link/record.js';
import { formatLinkResource } from '../../link/resource/format.js';
import { parseLinkResource } from '../../link/resource/parse.js';
import { type LinkSource, specOf } from '../../link/store.js';
import { addExamples } from '../flags.js';
import { note, print, noteWarning } from '../output.js';
import { addNamespaceFlag, failAlone, type NamespaceFlags, selectLinks, withControlPlane } from './clusters.js';
import { formatDocuments } from './render.js';

/** What is applied, with the CA that is in use, and with the labels of its Link. */
async function exportLink(controlPlane: Cluster, source: LinkSource): Promise<object> {
  const link = specOf(source);
  const labels = source.resource?.metadata.labels ?? link.labels;
  const resource = formatLinkResource({
    ...withAuthority(link, await loadAuthorityStore(controlPlane, link)),
    labels,
    annotations: undefined,
  });
  // A record of format 1 can hold what no Link can.
  parseLinkResource(resource, link.namespace);
  if (isRecord(link) && new Set(link.consumers.map(({ worker }) => worker.uid)).size < link.consumers.length) {
    noteWarning(
      `Consumers of ${link.name} share one account, so each has all its roles. Those of a dedicated worker get their own once their rights differ.`,
    );
  }
  return resource;
}

export function defineExport(command: Command): void {
  addNamespaceFlag(command)
    .description('print links as Link files, which hold no secret')
    .argument('[names...]', 'the links (default: all)')
    .action((names: string[], flags: NamespaceFlags) => {
      const load = selectLinks(command, names, { ...flags, all: names.length === 0 });
      return withControlPlane(command, async (controlPlane) => {
        const sources = await load(controlPlane);
        const exported = await Promise.all(
          sources.map((source) => exportLink(controlPlane, source).catch(failAlone(controlPlane, source.name))),
        );
        const documents = exported.flatMap((document) => document ?? []);
        if (documents.length > 0) print(formatDocuments(documents));
        if (sources.length === 0) note(`There are no links in ${quote(flags.controllerNamespace)}.`);
      });
    });
  addExamples(command, 'kubecred link export east > links/east.yaml', 'kubecred link export');
}
