import * as v from 'valibot';
import { isMapping } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { formatPath, pathOfIssue } from '../../kubeconfig/parse.js';
import type { YamlPath } from '../../kubeconfig/yaml-lines.js';
import { CONSUMERS, defaultSeconds } from '../consumers/index.js';
import { describeIssue } from '../fields.js';
import { isLinkName, type LinkRef, RENEWER_NAMESPACE } from '../names.js';
import { type Consumer, type LinkSpec, type BoundRole, rightsKey, uniqueRights } from '../spec.js';
import { linkConsumerSchema, linkSchema, RIGHT_RULES, linkRightSchema } from './schema.js';

type Refuse = (path: YamlPath, advice: string, problem?: string) => never;

function toRights(
  right: v.InferOutput<typeof linkRightSchema>,
  home: string,
  at: YamlPath,
  refuse: Refuse,
): BoundRole[] {
  const { role, clusterRole, namespaces, clusterWide } = right;
  const name = role ?? clusterRole;
  if (!name || (role && clusterRole)) refuse(at, RIGHT_RULES.oneRole.message);
  if (!clusterWide) {
    return (namespaces ?? [home]).map((namespace) => ({ kind: role ? 'Role' : 'ClusterRole', name, namespace }));
  }
  if (role) refuse([...at, 'clusterWide'], RIGHT_RULES.localRole.message);
  if (namespaces) refuse([...at, 'clusterWide'], RIGHT_RULES.oneScope.message);
  return [{ kind: 'ClusterRole', name }];
}

function toConsumer(
  link: LinkRef & Pick<LinkSpec, 'mode'>,
  given: v.InferOutput<typeof linkConsumerSchema>,
  at: YamlPath,
  refuse: Refuse,
): Consumer {
  const format = CONSUMERS[given.for];
  const { namespace, secretName, labels, project, duration, serviceAccount } = given;
  const remoteNamespace = given.remoteNamespace ?? namespace;
  const field = (name: keyof typeof given): YamlPath => [...at, name];
  if (namespace === link.namespace) {
    refuse(field('namespace'), "A consumer there could read every link's renewer. Use the consumer's own namespace.");
  }
  if (remoteNamespace === RENEWER_NAMESPACE) {
    refuse(field('remoteNamespace'), "A worker there could read every link's renewer. Name another namespace.");
  }
  if (project && given.for !== 'argocd') refuse(field('project'), 'Only an argocd consumer has a project.');
  if (secretName && format.hasFixedName && secretName !== format.secretName(link)) {
    refuse(field('secretName'), `${given.for} finds its Secret by the name ${format.secretName(link)}. Leave it out.`);
  }
  if (serviceAccount && link.mode === 'federated') {
    refuse(field('serviceAccount'), 'A federated link uses no account of the remote. Leave it out.');
  }
  const rights = (given.rights ?? []).flatMap((right, index) =>
    toRights(right, remoteNamespace, [...field('rights'), index], refuse),
  );
  return {
    for: given.for,
    namespace,
    name: secretName ?? format.secretName(link),
    labels: labels ?? undefined,
    project: project ?? undefined,
    seconds: duration ?? defaultSeconds(given.for, link.mode === 'federated'),
    remoteNamespace,
    serviceAccount: serviceAccount ?? undefined,
    rights: uniqueRights(rights),
  };
}

/** The first consumer that cannot be served together with an earlier one, and why. */
export function findClash(link: LinkSpec): { index: number; problem: string } | undefined {
  const owners = new Set<string>();
  const accounts = new Map<string, string>();
  for (const [index, consumer] of link.consumers.entries()) {
    const companions = CONSUMERS[consumer.for].companions?.({ ...link, consumer }) ?? [];
    for (const { kind, metadata } of [{ kind: 'Secret', metadata: consumer }, ...companions]) {
      const object = `${kind} ${quote(metadata.name)} in ${quote(consumer.namespace)}`;
      if (owners.has(object)) return { index, problem: `cannot serve two consumers with ${object}` };
      owners.add(object);
    }
    if (!consumer.serviceAccount) continue;
    const account = `${consumer.remoteNamespace}/${consumer.serviceAccount}`;
    const rights = rightsKey(consumer);
    if ((accounts.get(account) ?? rights) !== rights) {
      return {
        index,
        problem: `cannot give different rights to two consumers that share the account ${quote(account)}`,
      };
    }
    accounts.set(account, rights);
  }
  return undefined;
}

/** An object of the cluster is checked as a file is. `locate` gives a field's place in a file. */
export function parseLinkResource(
  value: unknown,
  defaultNamespace: string,
  locate?: (path: YamlPath) => KubecredError['origin'],
): LinkSpec {
  const given = isMapping(value) && isMapping(value.metadata) ? value.metadata.name : undefined;
  const subject = typeof given === 'string' && isLinkName(given) ? `Link ${quote(given)}` : 'a Link';
  const fieldOf = (path: YamlPath): string => formatPath(path) || 'kind';
  const refuse: Refuse = (path, fix, problem) => {
    const field = fieldOf(path);
    const summary = `${subject} ${problem ?? `has a value that is not valid in ${quote(field)}`}`;
    throw new KubecredError('link-invalid', summary, { fix, origin: locate?.(path), details: { field } });
  };

  const parsed = v.safeParse(linkSchema, value, { message: 'Use a mapping of text to text.' });
  if (!parsed.success) {
    // A misspelled field is also a missing one, and the spelling is the more useful to name.
    const isNear = ({ path }: v.BaseIssue<unknown>): boolean => path?.length === parsed.issues[0].path?.length;
    const misspelled =
      parsed.issues[0].input === undefined && parsed.issues.find((one) => one.expected === 'never' && isNear(one));
    const issue = misspelled || parsed.issues[0];
    const path = pathOfIssue(issue);
    return refuse(path, issue.message, describeIssue(issue, fieldOf(path)));
  }
  const { metadata, spec } = parsed.output;
  const base = {
    name: metadata.name,
    namespace: metadata.namespace ?? defaultNamespace,
    mode: spec.renewer ?? 'anchor',
  };
  if (spec.admissionPolicy && base.mode === 'federated') {
    refuse(['spec', 'admissionPolicy'], 'A federated link has no renewer on the remote. Leave it out.');
  }
  const link = {
    ...base,
    labels: metadata.labels ?? undefined,
    annotations: metadata.annotations ?? undefined,
    server: spec.server.replace(/\/+$/, ''),
    certificateAuthority: spec.certificateAuthorityData ?? undefined,
    tlsServerName: spec.tlsServerName ?? undefined,
    admissionPolicy: spec.admissionPolicy ?? undefined,
    consumers: spec.consumers.map((consumer, index) =>
      toConsumer(base, consumer, ['spec', 'consumers', index], refuse),
    ),
  };
  const clash = findClash(link);
  if (!clash) return link;
  const path = ['spec', 'consumers', clash.index];
  return refuse(path, `Give ${fieldOf(path)} another secretName, namespace or serviceAccount.`, clash.problem);
}
