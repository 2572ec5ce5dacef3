// The Link resource, as a file in git and as an object of the control plane. It states intent, and holds no secret.
import * as v from 'valibot';
import { formatDuration, parseDuration } from '../core/duration.js';
import { decodeText, isMapping } from '../core/encoding.js';
import { KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import type { Manifest } from '../kube/manifests.js';
import type { ObjectRef } from '../kube/objects.js';
import { checkDuration } from '../kube/token-request.js';
import { formatPath, pathOfIssue } from '../kubeconfig/parse.js';
import { toBase64 } from '../kubeconfig/write.js';
import type { YamlPath } from '../kubeconfig/yaml-lines.js';
import { parseCertificates } from '../pki/certificates.js';
import { CONSUMER_NAMES, CONSUMERS, defaultSeconds } from './consumers/index.js';
import {
  describeIssue,
  labelsField,
  named,
  secretLabelsField,
  serverField,
  textThat,
  tlsServerNameField,
} from './fields.js';
import { isLinkName, LINK_API, type LinkRef, RENEWER_NAMESPACE } from './names.js';
import { textMap } from './secrets.js';
import {
  type Consumer,
  describeRight,
  type LinkSpec,
  MAX_CONSUMERS,
  RENEWER_MODES,
  type Right,
  uniqueRights,
} from './spec.js';

/** An object that is closed, and whose advice for an unknown or missing field lists the known ones. */
function closed<const Entries extends v.ObjectEntries>(entries: Entries): v.StrictObjectSchema<Entries, string> {
  return v.strictObject(entries, `The fields here are ${Object.keys(entries).join(', ')}.`);
}

/** Text that `convert` turns into something. */
function converted<T>(convert: (text: string) => T | undefined, advice: string): v.GenericSchema<string, T> {
  return v.pipe(
    v.string(advice),
    v.rawTransform(({ dataset, addIssue, NEVER }) => {
      const result = convert(dataset.value);
      if (result !== undefined) return result;
      addIssue({ message: advice });
      return NEVER;
    }),
  );
}

function toSeconds(text: string): number | undefined {
  try {
    const duration = parseDuration(text, 'duration');
    checkDuration(duration);
    return Math.round(duration / 1000);
  } catch {
    return undefined;
  }
}

function toPem(text: string): string | undefined {
  const pem = text.includes('-----BEGIN') ? text : decodeText(Buffer.from(text, 'base64'));
  return parseCertificates(pem).join('') || undefined;
}

/** A field that can be left out or empty. `description` is for `kubectl explain`. */
function optional<Input, Output>(
  schema: v.GenericSchema<Input, Output>,
  description: string,
): v.NullishSchema<v.GenericSchema<Input, Output>, undefined> {
  return v.nullish(v.pipe(schema, v.description(description)));
}

const flag = v.boolean('Use true or false, without quotes.');
const oneOf = (names: readonly string[]): string => `Choose one of ${names.join(', ')}.`;
const MAX_RIGHTS = 1000;

const rightSchema = closed({
  clusterRole: optional(named('segment'), 'A ClusterRole on the remote. Set either this or role.'),
  role: optional(named('segment'), 'A Role in each of the namespaces.'),
  namespaces: optional(
    v.pipe(v.array(named('label'), 'Write a list, such as [shop].'), v.nonEmpty('Name one or more.')),
    'Where the role applies. By default, in remoteNamespace.',
  ),
  clusterWide: optional(flag, 'Bind the ClusterRole in every namespace.'),
});

/** `toRights` applies these to a file, and the API server to an object. */
const RIGHT_RULES = {
  oneRole: { rule: 'has(self.role) != has(self.clusterRole)', message: 'Set exactly one of clusterRole and role.' },
  localRole: {
    rule: '!has(self.clusterWide) || !self.clusterWide || !has(self.role)',
    message: 'A Role applies in its own namespace only. Use clusterRole.',
  },
  oneScope: {
    rule: '!has(self.clusterWide) || !self.clusterWide || !has(self.namespaces)',
    message: 'Set only one of clusterWide and namespaces.',
  },
};

const rightsSchema = v.pipe(
  v.array(
    v.pipe(rightSchema, v.metadata({ 'x-kubernetes-validations': Object.values(RIGHT_RULES) })),
    'Write a list, such as [{ clusterRole: view, namespaces: [shop] }].',
  ),
  v.maxLength(MAX_RIGHTS, `Write up to ${MAX_RIGHTS}.`),
);

const consumerSchema = closed({
  for: v.pipe(v.picklist(CONSUMER_NAMES, oneOf(CONSUMER_NAMES)), v.description('The program that gets the login.')),
  namespace: v.pipe(named('label'), v.description('Where its Secret is, on the control plane.')),
  secretName: optional(named('subdomain'), 'In place of the usual name of its Secret.'),
  labels: optional(secretLabelsField, 'More labels for its Secret.'),
  project: optional(named('subdomain'), 'For argocd: the one project that can use the cluster.'),
  duration: optional(
    converted(toSeconds, 'Write it like 1h, 24h or 30d. The minimum is 10m.'),
    'The token lifetime to ask for, such as 24h or 30d.',
  ),
  remoteNamespace: optional(named('label'), 'Where its account is, on the remote. By default, as namespace.'),
  serviceAccount: optional(named('subdomain'), 'An existing account on the remote, in place of a dedicated one.'),
  rights: optional(rightsSchema, 'Its roles on the remote. There are none by default.'),
});

const LIST_ADVICE = `Write a list of 1 to ${MAX_CONSUMERS} consumers.`;

export const specSchema = closed({
  server: v.pipe(serverField, v.startsWith('https://'), v.description("The remote's address, from the control plane.")),
  certificateAuthorityData: optional(
    converted(toPem, "Use the certificate-authority-data of the remote's kubeconfig: PEM, in base64 once."),
    "The remote's CA, as base64 of PEM.",
  ),
  tlsServerName: optional(tlsServerNameField, "The name in the remote's certificate, if it is not that of server."),
  renewer: optional(v.picklist(RENEWER_MODES, oneOf(RENEWER_MODES)), 'How tokens are renewed. By default, anchor.'),
  admissionPolicy: optional(flag, 'Whether the renewer gets bound tokens only. By default, wherever it is supported.'),
  consumers: v.pipe(
    v.array(consumerSchema, LIST_ADVICE),
    v.nonEmpty(LIST_ADVICE),
    v.maxLength(MAX_CONSUMERS, LIST_ADVICE),
    v.description('The programs that get a login.'),
  ),
});

const linkSchema = closed({
  apiVersion: v.literal(LINK_API, `Use ${LINK_API}.`),
  kind: v.literal('Link', 'Use Link.'),
  metadata: v.object(
    {
      name: textThat(isLinkName, 'Use up to 63 lower-case letters, digits, "-" and ".".'),
      namespace: v.nullish(named('label')),
      labels: v.nullish(labelsField),
      annotations: v.nullish(textMap),
    },
    'Give the link a name.',
  ),
  spec: specSchema,
  status: v.optional(v.unknown()),
});

type Refuse = (path: YamlPath, advice: string, problem?: string) => never;

function toRights(right: v.InferOutput<typeof rightSchema>, home: string, at: YamlPath, refuse: Refuse): Right[] {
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
  given: v.InferOutput<typeof consumerSchema>,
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
    const rights = consumer.rights.map(describeRight).sort().join();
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

export function resourceRef({ name, namespace }: LinkRef): ObjectRef {
  return { apiVersion: LINK_API, kind: 'Link', metadata: { name, namespace } };
}

function formatRights(rights: readonly Right[]): object[] {
  const keyOf = ({ kind, name, namespace }: Right): string => JSON.stringify([kind, name, !namespace]);
  return [...new Map(rights.map((right) => [keyOf(right), right]))].map(([key, { kind, name, namespace }]) => ({
    [kind === 'Role' ? 'role' : 'clusterRole']: name,
    ...(namespace
      ? { namespaces: rights.filter((right) => keyOf(right) === key).map((right) => right.namespace) }
      : { clusterWide: true }),
  }));
}

function formatSeconds(seconds: number): string {
  const short = formatDuration(seconds * 1000).replace(' ', '');
  return parseDuration(short, 'duration') === seconds * 1000 ? short : `${seconds}s`;
}

/** The inverse of {@link parseLinkResource}. Defaults are left out. */
export function formatLinkResource(link: LinkSpec): Manifest {
  const unless = <T>(value: T, usual: T): T | undefined => (value === usual ? undefined : value);
  const consumers = link.consumers.map((consumer) => ({
    for: consumer.for,
    namespace: consumer.namespace,
    secretName: unless(consumer.name, CONSUMERS[consumer.for].secretName(link)),
    labels: consumer.labels,
    project: consumer.project,
    duration: unless(
      formatSeconds(consumer.seconds),
      formatSeconds(defaultSeconds(consumer.for, link.mode === 'federated')),
    ),
    remoteNamespace: unless(consumer.remoteNamespace, consumer.namespace),
    serviceAccount: consumer.serviceAccount,
    rights: formatRights(consumer.rights),
  }));
  const { apiVersion, kind, metadata } = resourceRef(link);
  const spec = {
    server: link.server,
    certificateAuthorityData: link.certificateAuthority && toBase64(link.certificateAuthority),
    tlsServerName: link.tlsServerName,
    renewer: link.mode,
    admissionPolicy: link.admissionPolicy,
    consumers,
  };
  return { apiVersion, kind, metadata: { ...metadata, labels: link.labels, annotations: link.annotations }, spec };
}
