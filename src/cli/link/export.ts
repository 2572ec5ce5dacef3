import type { Command } from 'commander';
import { quote } from '../../core/text.js';
import { loadAuthorityStore, withAuthority } from '../../link/authority.js';
import { formatLinkResource, parseLinkResource } from '../../link/resource.js';
import type { Access } from '../../link/secrets.js';
import { type LinkSource, specOf } from '../../link/store.js';
import { addExamples } from '../flags.js';
import { note, print, warn } from '../output.js';
import { addNamespaceFlag, failAlone, type NamespaceFlags, selectLinks, withControlPlane } from './clusters.js';
import { formatDocuments } from './render.js';

/** What is applied, with the CA that is in use, and with the labels of its Link. */
async function exportLink(controlPlane: Access, source: LinkSource): Promise<object> {
  const link = specOf(source);
  const labels = source.resource?.metadata.labels;
  const resource = formatLinkResource({
    ...withAuthority(link, await loadAuthorityStore(controlPlane, link)),
    metadata: { labels },
  });
  // A record of format 1 can hold what no Link can.
  parseLinkResource(resource, link.namespace);
  if ('version' in link && link.version === 1 && link.consumers.length > 1) {
    warn(
      `The consumers of ${link.name} share one worker, so each has every role. Take out those that it does not need before you apply this.`,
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
