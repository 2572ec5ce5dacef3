// Reads the shells' kubeconfig in the terms of the sources: what a tool would have left there with no agent.
import { isMapping } from '../../core/encoding.js';
import { contextBehind, ENTRY_PREFIX, isDerived, PLACEHOLDER } from '../../kubeconfig/marker.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { SECRET_PREFIX } from '../grants.js';
import { type Baseline, BASELINE_USER, digestOf } from './baselines.js';
import { runsCallerScript, SCRIPT_ENV } from './caller.js';
import { entriesOf, type Fields, type EntryKind, listAt, withAbsolutePaths, withoutEmpty } from './entries.js';
import { type Entries, normalize, restorePaths } from './mirror.js';

/** Fields that a tool set on the agent's own cluster or user of a context. They are meant for the source's. */
export interface Patch {
  readonly kind: 'cluster' | 'user';
  readonly name: string;
  readonly fields: Fields;
}

export interface ToolEdits extends Readonly<Record<EntryKind, Entries>> {
  readonly current: string;
  readonly patches: readonly Patch[];
  /** For a context that was renamed or copied, the one that it was. */
  readonly origins: ReadonlyMap<string, string>;
}

export function entryIn(entries: Entries, name: string | undefined): Fields | undefined {
  return name !== undefined && Object.hasOwn(entries, name) ? entries[name] : undefined;
}

function isGatewayUser({ token, exec }: Fields): boolean {
  return String(token).startsWith(SECRET_PREFIX) || runsCallerScript(exec);
}

function clusterPatch(fields: Fields, server: string, { authority }: Baseline): Fields {
  const ca = fields['certificate-authority-data'];
  return {
    ...fields,
    extensions: undefined,
    server: fields.server !== server && fields.server,
    'certificate-authority-data': digestOf(ca) !== authority && ca,
  };
}

function userPatch(fields: Fields): Fields {
  const { token, exec } = fields;
  const env = listAt(exec, 'env').filter(({ name, value }) => name !== SCRIPT_ENV.name || value !== SCRIPT_ENV.value);
  return {
    ...fields,
    token: !String(token).startsWith(SECRET_PREFIX) && token,
    exec: isMapping(exec) && (runsCallerScript(exec) ? { env } : { args: [], ...exec, env }),
  };
}

function listPatches(file: KubeconfigFile, baseline: Baseline): Patch[] {
  return baseline.offered.flatMap(({ context, server, ...names }) =>
    (['cluster', 'user'] as const).flatMap((kind) => {
      const written = entriesOf(file, kind).get(ENTRY_PREFIX + context);
      if (!written || !server || !names[kind]) return [];
      const set = withoutEmpty(kind === 'cluster' ? clusterPatch(written, server, baseline) : userPatch(written));
      return Object.keys(set).length > 0
        ? [{ kind, name: names[kind], fields: withAbsolutePaths(set, file.file) }]
        : [];
    }),
  );
}

export function readToolEdits(file: KubeconfigFile, baseline: Baseline, placeholderFile: string): ToolEdits {
  const servers = new Set(baseline.offered.map(({ server }) => server));
  const offered = new Map(baseline.offered.map((each) => [ENTRY_PREFIX + each.context, each]));
  const isGatewayEntry = (kind: 'cluster' | 'user', name: string): boolean => {
    const [fields, cluster] = [entriesOf(file, kind).get(name) ?? {}, file.clusters.get(name)];
    if (name === BASELINE_USER || contextBehind(name) !== undefined) return true;
    return kind === 'user'
      ? isGatewayUser(fields)
      : servers.has(String(fields.server)) || Boolean(cluster && isDerived(cluster));
  };
  const named = (kind: 'cluster' | 'user'): Entries => {
    const pairs = [...entriesOf(file, kind)].flatMap(([name, fields]) => {
      const mirrored = entryIn(baseline[kind], name);
      // A copy of a gateway's entry over one of the source's must not count as its removal.
      if (isGatewayEntry(kind, name)) return mirrored ? [[name, mirrored]] : [];
      return [[name, restorePaths(normalize(fields, file.file), mirrored, placeholderFile)]];
    });
    return Object.fromEntries(pairs);
  };

  const origins = new Map<string, string>();
  const contexts = [...entriesOf(file, 'context')].flatMap(([name, written]) => {
    const given = file.contexts.get(name)?.fields;
    const origin = contextBehind(given?.cluster ?? '');
    if (!given || (origin === name && !offered.has(given.cluster))) return [];
    if (origin !== undefined && origin !== name) origins.set(name, origin);
    // No gateway entry may reach a source, and neither may a placeholder.
    const inSource = (kind: 'cluster' | 'user'): unknown => {
      const behind = offered.get(given[kind]);
      return behind ? behind[kind] : isGatewayEntry(kind, given[kind]) ? PLACEHOLDER : given[kind];
    };
    return [[name, withoutEmpty({ ...written, cluster: inSource('cluster'), user: inSource('user') })]];
  });
  return {
    current: file.currentContext,
    cluster: named('cluster'),
    user: named('user'),
    context: Object.fromEntries(contexts),
    patches: listPatches(file, baseline),
    origins,
  };
}
