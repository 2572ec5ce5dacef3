import { type Command, Option } from 'commander';
import { usageError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import { parseHttpsServer } from '../../kube/advertise.js';
import {
  type TrustedIssuer,
  loadControlPlaneIssuer,
  planHubSide,
  planRemoteSide,
  planTrust,
} from '../../link/admin/federation.js';
import { CONSUMERS } from '../../link/consumers/index.js';
import type { Side } from '../../link/renewers/trust.js';
import { type LinkSpec, normalizeServer } from '../../link/spec.js';
import { addExamples } from '../flags.js';
import { print, noteWarning } from '../output.js';
import { addFileFlag, type FileFlags, loadLinks } from './apply.js';
import { addNamespaceFlag, withControlPlane } from './clusters.js';
import { formatDocuments } from './render.js';

interface Flags extends FileFlags {
  readonly side: Side;
  readonly issuer?: string;
  readonly advertiseServer?: string;
}

function chooseFederated(all: readonly LinkSpec[], names: readonly string[], side: Side): LinkSpec[] {
  const unknown = names.find((name) => !all.some((link) => link.name === name));
  if (unknown)
    throw usageError(
      `the files have no Link ${quote(unknown)}`,
      `Choose among ${listNames(all.map(({ name }) => name))}.`,
    );
  const named = all.filter(({ name }) => names.length === 0 || names.includes(name));
  const links = named.filter(({ mode }) => mode === 'federated');
  const stored = listNames(named.filter((link) => !links.includes(link)).map(({ name }) => name));
  const fix = 'Set renewer: federated, or use link apply, which can store a credential.';
  if (links.length === 0) throw usageError(`only a federated Link can be made from manifests, and not ${stored}`, fix);
  if (links.length < named.length) noteWarning(`These are not federated, and are left out: ${stored}.`);
  if (side !== 'hub' && new Set(links.map(({ server }) => normalizeServer(server))).size > 1) {
    throw usageError(
      `--side ${side} is for one remote, and the Links lead to several`,
      `Name the links of one remote, from ${listNames(links.map(({ name }) => name))}.`,
    );
  }
  return links;
}

function printHubSide(links: readonly LinkSpec[]): void {
  print(formatDocuments(links.flatMap(planHubSide)));
  for (const { name, certificateAuthority, consumers } of links) {
    if (!certificateAuthority)
      noteWarning(`Link ${name} has no certificateAuthorityData, so its remote needs a certificate from a public CA.`);
    if (consumers.some((consumer) => 'companions' in CONSUMERS[consumer.for])) {
      noteWarning(
        `Apply the ClientConfig of ${name} only once the Link is Ready: one that cannot be loaded stops its operator.`,
      );
    }
    for (const consumer of consumers)
      if (CONSUMERS[consumer.for].warning) noteWarning(CONSUMERS[consumer.for].warning ?? '');
  }
}

async function resolveIssuer(command: Command, { issuer: url, advertiseServer, side }: Flags): Promise<TrustedIssuer> {
  if (url) {
    parseHttpsServer(url, '--issuer');
    return { url };
  }
  const { issuer, warnings } = await withControlPlane(command, (controlPlane) =>
    loadControlPlaneIssuer(controlPlane, advertiseServer),
  );
  if (side === 'trust') warnings.forEach(noteWarning);
  if (/^https:\/\/kubernetes\.default\.svc\b/.test(issuer.url)) {
    noteWarning(
      `The control plane has the default issuer ${quote(issuer.url)}. A remote that has the same one cannot trust it, and does not start with such a configuration.`,
    );
  }
  return issuer;
}

export function defineManifests(command: Command): void {
  addFileFlag(addNamespaceFlag(command))
    .description('print what makes a federated link, for a GitOps tool to apply')
    .argument('[names...]', 'only these Links of the files')
    .addOption(
      new Option('--side <side>', "the control plane's objects, the remote's, or its authentication configuration")
        .choices(['hub', 'remote', 'trust'])
        .makeOptionMandatory(),
    )
    .option('--advertise-server <url>', "the control plane's address as the remote reaches it")
    .addOption(
      new Option('--issuer <url>', "the control plane's issuer, if it publishes its keys itself").conflicts(
        'advertiseServer',
      ),
    )
    .action(async (names: string[], flags: Flags) => {
      const all = await loadLinks(command, flags);
      // A tool that prunes would delete the objects of a Link that was left out.
      if (process.exitCode) return;
      const links = chooseFederated(all, names, flags.side);
      if (flags.side === 'hub') return printHubSide(links);
      const issuer = await resolveIssuer(command, flags);
      if (flags.side === 'remote')
        return print(formatDocuments(links.flatMap((link) => planRemoteSide(link, issuer.url))));
      print("# For the remote API server's --authentication-config.");
      print(formatDocuments([planTrust(links, issuer)]));
    });
  addExamples(
    command,
    'kubecred link manifests -f east.yaml --side hub | kubectl apply -f -',
    'kubecred link manifests -f east.yaml --side remote | kubectl apply --context east -f -',
    'kubecred link manifests -f east.yaml --side trust > authentication.yaml',
  );
}
