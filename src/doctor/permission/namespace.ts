import * as v from 'valibot';
import { hasCode, KubecredError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import { apiPath, callApi } from '../../kube/api.js';
import type { SessionState } from '../check.js';
import { commandInContext, setNamespace } from '../evidence/commands.js';
import { nearestName } from '../../core/nearest.js';
import { boundsOf } from '../evidence/session.js';
import { attempt, type Result, skip, warning } from '../result.js';

const listSchema = v.object({ items: v.array(v.object({ metadata: v.object({ name: v.string() }) })) });
const ONLY_NAMES = { accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json' };

/** kubectl finds nothing in a namespace that does not exist, and reports no error. */
export async function checkNamespaceExists(state: SessionState): Promise<Result[]> {
  const { session, target, selection } = state;
  const { namespace } = target;
  if (namespace === 'default' || namespace === state.config.pod?.namespace) return [];
  const error = await attempt(() =>
    callApi(session, { ...boundsOf(state), path: apiPath`/api/v1/namespaces/${namespace}` }, v.unknown()),
  );
  if (hasCode(error, 'forbidden'))
    return [skip(`you are not allowed to see whether the namespace ${quote(namespace)} exists`)];
  if (!hasCode(error, 'not-found') || error.details.kind !== 'namespaces') return [];
  const list = await attempt(() =>
    callApi(session, { ...boundsOf(state), path: '/api/v1/namespaces?limit=2000', headers: ONLY_NAMES }, listSchema),
  );
  const names = list instanceof KubecredError ? [] : list.items.map(({ metadata }) => metadata.name);
  const nearest = nearestName(namespace, names);
  return [
    warning('namespace-not-found', `the namespace ${quote(namespace)} does not exist`, {
      origin: state.options.namespace ? undefined : selection.context?.originOf('namespace'),
      evidence: [
        ...(nearest
          ? [`The nearest name is ${quote(nearest)}`]
          : names.length > 0
            ? [`There are ${listNames(names)}`]
            : []),
        'kubectl finds no resources there, and cannot create any',
      ],
      fix: nearest
        ? `If you mean ${quote(nearest)}:\n${setNamespace(state, nearest)}`
        : `Choose another namespace, or create this one:\n${commandInContext(session, 'kubectl', 'create', 'namespace', namespace)}`,
    }),
  ];
}
