import * as v from 'valibot';
import { decodeText, parseJson } from '../../core/encoding.js';
import type { Labels } from '../../kube/manifests.js';
import { parseYaml } from '../../kubeconfig/yaml.js';
import { LINK_ANNOTATION } from '../names.js';
import type { RemoteAddress } from '../spec.js';

/** The login in a consumer's Secret. */
export interface ConsumerLogin extends RemoteAddress {
  /** The name of the link. */
  readonly link: string;
  readonly namespace?: string;
  readonly token: string;
}

export interface ConsumerSecret {
  readonly metadata: { readonly annotations?: Labels };
  readonly data?: Labels;
}

type Login = Omit<ConsumerLogin, 'link'>;

const text = v.optional(v.string());
const filled = v.pipe(v.string(), v.nonEmpty());
const argocdSchema = v.object({
  bearerToken: filled,
  tlsClientConfig: v.optional(v.object({ serverName: text, caData: text }), {}),
});
const cluster = v.object({ server: filled, 'certificate-authority-data': text, 'tls-server-name': text });
const kubeconfigSchema = v.object({
  clusters: v.strictTuple([v.object({ cluster })]),
  users: v.strictTuple([v.object({ user: v.object({ token: filled }) })]),
  contexts: v.strictTuple([v.object({ context: v.object({ namespace: text }) })]),
});

function decode(base64: string | undefined): string | undefined {
  return base64 ? decodeText(Buffer.from(base64, 'base64')) : undefined;
}

function fromKubeconfig(yaml: string): Login | undefined {
  const document = parseYaml(yaml);
  if (!('value' in document) || !v.is(kubeconfigSchema, document.value)) return undefined;
  const { clusters, users, contexts } = document.value;
  const [{ cluster }, { user }, { context }] = [clusters[0], users[0], contexts[0]];
  const certificateAuthority = decode(cluster['certificate-authority-data']);
  const { server, 'tls-server-name': tlsServerName } = cluster;
  return { server, certificateAuthority, tlsServerName, namespace: context.namespace, token: user.token };
}

function fromKeys(link: string, read: (key: string) => string | undefined): Login | undefined {
  const [server, token, config] = [read('server'), read('token'), parseJson(read('config') ?? '')];
  if (server && token) {
    return { server, token, certificateAuthority: read('ca.crt'), tlsServerName: read('tls-server-name') };
  }
  if (server && v.is(argocdSchema, config)) {
    const { serverName, caData } = config.tlsClientConfig ?? {};
    return { server, token: config.bearerToken, certificateAuthority: decode(caData), tlsServerName: serverName };
  }
  return ['kubeconfig', 'value', link].map((key) => fromKubeconfig(read(key) ?? '')).find(Boolean);
}

/** The name of the link that writes the Secret. */
export function linkOf({ metadata }: ConsumerSecret): string | undefined {
  return metadata.annotations?.[LINK_ANNOTATION]?.split('/')[1];
}

/**
 * Reads any consumer's format, and takes no program, file or proxy from it. Returns nothing for a Secret that is not a
 * link's, or that has no address or no token, as with `k8ssandra-mounted` and before the first token is written.
 */
export function parseConsumerSecret(secret: ConsumerSecret): ConsumerLogin | undefined {
  const link = linkOf(secret);
  const data = new Map(Object.entries(secret.data ?? {}));
  const login = link ? fromKeys(link, (key) => decode(data.get(key))) : undefined;
  return link && login ? { link, ...login } : undefined;
}
