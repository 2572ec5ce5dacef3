import * as v from 'valibot';
import { callApi } from '../../kube/api.js';
import { parseJson } from '../../core/encoding.js';
import { ignoring } from '../../core/error.js';
import { collectionPath, type ObjectRef, objectPath } from '../../kube/objects.js';
import { planMetadata } from '../../kube/manifests.js';
import { STATUS_CONFIG_MAP } from '../names.js';
import { type LinkReport, reportSchema } from '../report.js';
import { type Access, textMap } from '../secrets.js';

const UPDATED_AT = 'kubecred/updated-at';
/** Says that the controller reads the current record format. The first release's did not write it. */
const FORMAT = 'kubecred/record-format';
// Under the 1 MiB that a ConfigMap holds.
const MAX_BYTES = 900_000;

const configMapSchema = v.looseObject({ metadata: v.looseObject({ annotations: textMap }), data: textMap });
const storedSchema = v.object({ version: v.literal(1), ...reportSchema.entries });

function statusRef(namespace: string): ObjectRef {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: planMetadata(STATUS_CONFIG_MAP, namespace) };
}

function load(
  { session, signal }: Access,
  namespace: string,
): Promise<v.InferOutput<typeof configMapSchema> | undefined> {
  return callApi(session, { path: objectPath(statusRef(namespace)), signal }, configMapSchema).catch(
    ignoring('not-found'),
  );
}

/** One key for each link. If not all fit, the healthy ones are left out. */
export function formatStatus(reports: readonly LinkReport[]): Record<string, string> {
  const troubledFirst = reports.toSorted((a, b) => Number(a.health === 'healthy') - Number(b.health === 'healthy'));
  let bytes = 0;
  return Object.fromEntries(
    troubledFirst
      .map((report) => [report.name, JSON.stringify({ version: 1, ...report })] as const)
      .filter(([name, text]) => (bytes += name.length + Buffer.byteLength(text)) <= MAX_BYTES),
  );
}

export async function saveStatus(access: Access, namespace: string, data: Record<string, string>): Promise<void> {
  const { session, signal } = access;
  const ref = statusRef(namespace);
  const found = await load(access, namespace);
  const annotations = {
    ...found?.metadata.annotations,
    [FORMAT]: '2',
    [UPDATED_AT]: new Date(session.host.clock.now()).toISOString(),
  };
  const body = { ...ref, metadata: { ...(found ?? ref).metadata, annotations }, data };
  const where = found ? { method: 'PUT', path: objectPath(ref) } : { path: collectionPath(ref) };
  await callApi(session, { ...where, body, signal }, v.object({}));
}

/** What the controller last reported, and when. */
export async function loadStatus(
  access: Access,
  namespace: string,
): Promise<{ reports: LinkReport[]; updatedAt?: Date }> {
  const found = await load(access, namespace);
  const reports = Object.values(found?.data ?? {}).flatMap((text) => {
    const json = parseJson(text);
    return v.is(storedSchema, json) ? v.parse(reportSchema, json) : [];
  });
  const time = Date.parse(found?.metadata.annotations?.[UPDATED_AT] ?? '');
  return { reports, updatedAt: Number.isNaN(time) ? undefined : new Date(time) };
}

/** What is wrong with the controller, as far as its last report shows. */
export async function findControllerProblem(
  access: Access,
  namespace: string,
): Promise<'absent' | 'outdated' | undefined> {
  return load(access, namespace).then(
    (found) => (found ? (found.metadata.annotations?.[FORMAT] ? undefined : 'outdated') : 'absent'),
    () => undefined,
  );
}
