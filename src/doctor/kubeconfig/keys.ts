import { isMapping } from '../../core/encoding.js';
import type { YamlPath } from '../../kubeconfig/yaml-lines.js';
import { editDistance } from '../../core/nearest.js';

/** The keys of a map, each with the shape of its own map or of its list's items, if it has one. */
type Shape = ReadonlyMap<string, Shape | undefined>;

const shape = (leaves: string, branches: Readonly<Record<string, Shape>> = {}): Shape =>
  new Map([...leaves.split(' ').map((key) => [key, undefined] as const), ...Object.entries(branches)]);

const KUBECONFIG = shape('apiVersion kind current-context preferences extensions', {
  clusters: shape('name', {
    cluster: shape(
      'server tls-server-name insecure-skip-tls-verify certificate-authority certificate-authority-data proxy-url disable-compression extensions',
    ),
  }),
  contexts: shape('name', { context: shape('cluster user namespace extensions') }),
  users: shape('name', {
    user: shape(
      'client-certificate client-certificate-data client-key client-key-data token tokenFile as as-uid as-groups as-user-extra username password extensions',
      {
        exec: shape('apiVersion command args installHint provideClusterInfo interactiveMode', {
          env: shape('name value'),
        }),
        'auth-provider': shape('name config'),
      },
    ),
  }),
});

/** What other tools call the same thing, without case or punctuation. */
const SYNONYMS: Readonly<Record<string, RegExp>> = {
  server: /^(?:host|url|endpoint|apiserver|serverurl)$/,
  'certificate-authority': /^(?:ca|cacert|cafile|certificateauthority(?:file|path))$/,
  'certificate-authority-data': /^(?:cadata|cacertdata|certauthoritydata)$/,
  'client-certificate': /^(?:clientcert|certfile|clientcertificatefile)$/,
  'client-certificate-data': /^(?:clientcertdata|certdata|certificatedata)$/,
  'client-key': /^(?:keyfile|clientkeyfile)$/,
  'client-key-data': /^keydata$/,
  token: /^(?:bearertoken|accesstoken|authtoken)$/,
  tokenFile: /^(?:bearertokenfile|tokenpath)$/,
  'tls-server-name': /^servername$/,
  'proxy-url': /^proxy$/,
  command: /^cmd$/,
  args: /^arguments$/,
  env: /^environment$/,
};

// No map that a person wrote has more, and each is compared with every known key.
const MOST_KEYS = 200;

/** A key that kubectl ignores, and that was evidently meant to count. */
export interface StrayKey {
  readonly path: YamlPath;
  readonly key: string;
  /** The right spelling. */
  readonly meant?: string;
  /** Or else the key that it has to be under. */
  readonly under?: string;
}

export function isKubeconfigKey(key: string, within: Shape = KUBECONFIG): boolean {
  return within.has(key) || [...within.values()].some((inner) => inner && isKubeconfigKey(key, inner));
}

function spellingOf(key: string, known: Shape): string | undefined {
  const simple = (word: string): string => word.toLowerCase().replace(/[\s_-]/g, '');
  const written = simple(key.slice(0, 60));
  const tolerance = written.length > 8 ? 2 : written.length > 2 ? 1 : 0;
  const [best] = [...known.keys()]
    .map((name) => ({ name, distance: SYNONYMS[name]?.test(written) ? 0 : editDistance(written, simple(name)) }))
    .sort((a, b) => a.distance - b.distance);
  return best && best.distance <= tolerance ? best.name : undefined;
}

function homeOfKey(key: string, known: Shape): string | undefined {
  const branches = [...known].flatMap(([name, inner]) => (inner ? [{ name, inner }] : []));
  const direct = branches.find(({ inner }) => inner.has(key))?.name;
  return direct ?? branches.map(({ inner }) => homeOfKey(key, inner)).find(Boolean);
}

function search(
  value: unknown,
  path: YamlPath,
  known: Shape,
  outer: readonly (readonly [string, Shape])[],
): StrayKey[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => search(item, [...path, index], known, outer));
  if (!isMapping(value)) return [];
  const name = path.findLast((step) => typeof step === 'string') ?? 'the top level';
  return Object.entries(value)
    .slice(0, MOST_KEYS)
    .flatMap(([key, child]) => {
      const inner = known.get(key);
      if (known.has(key)) return inner ? search(child, [...path, key], inner, [[name, known], ...outer]) : [];
      // An empty key does no harm, and one that is spelled right as well is a spare, such as an old token.
      if (child === null || child === '') return [];
      const meant = spellingOf(key, known);
      if (meant && (value[meant] ?? undefined) === undefined) return [{ path: [...path, key], key, meant }];
      const under = homeOfKey(key, known) ?? outer.find(([, keys]) => keys.has(key))?.[0];
      // Rancher and others repeat the name inside an entry.
      return under && key !== 'name' ? [{ path: [...path, key], key, under }] : [];
    });
}

export function findStrayKeys(kubeconfig: unknown): StrayKey[] {
  return search(kubeconfig, [], KUBECONFIG, []);
}
