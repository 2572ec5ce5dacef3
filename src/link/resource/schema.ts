// The Link resource, as a file in git and as an object of the control plane. It states intent, and holds no secret.
import * as v from 'valibot';
import { parseDuration } from '../../core/duration.js';
import { decodeText } from '../../core/encoding.js';
import { checkDuration } from '../../kube/token-request.js';
import { parseCertificates } from '../../pki/certificates.js';
import { CONSUMER_NAMES } from '../consumers/names.js';
import { labelsField, named, secretLabelsField, serverField, textThat, tlsServerNameField } from '../fields.js';
import { isLinkName, LINK_API } from '../names.js';
import { textMap } from '../secrets.js';
import { MAX_CONSUMERS, RENEWER_MODES } from '../spec.js';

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

export const linkRightSchema = closed({
  clusterRole: optional(named('segment'), 'A ClusterRole on the remote. Set either this or role.'),
  role: optional(named('segment'), 'A Role in each of the namespaces.'),
  namespaces: optional(
    v.pipe(v.array(named('label'), 'Write a list, such as [shop].'), v.nonEmpty('Name one or more.')),
    'Where the role applies. By default, in remoteNamespace.',
  ),
  clusterWide: optional(flag, 'Bind the ClusterRole in every namespace.'),
});

/** `toRights` applies these to a file, and the API server to an object. */
export const RIGHT_RULES = {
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
    v.pipe(linkRightSchema, v.metadata({ 'x-kubernetes-validations': Object.values(RIGHT_RULES) })),
    'Write a list, such as [{ clusterRole: view, namespaces: [shop] }].',
  ),
  v.maxLength(MAX_RIGHTS, `Write up to ${MAX_RIGHTS}.`),
);

export const linkConsumerSchema = closed({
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
    v.array(linkConsumerSchema, LIST_ADVICE),
    v.nonEmpty(LIST_ADVICE),
    v.maxLength(MAX_CONSUMERS, LIST_ADVICE),
    v.description('The programs that get a login.'),
  ),
});

export const linkSchema = closed({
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
