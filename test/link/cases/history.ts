// Any sequence of commands leaves each token that was ever seen with just the rights that kubecred reports.
import { expect, it, vi } from 'vitest';
import { bodyOf } from '../../../lab/index.js';
import { removeLink } from '../../../src/link/admin/remove.js';
import { reconcileLinks } from '../../../src/link/reconcile.js';
import { listSources } from '../../../src/link/store.js';
import { fc } from '../../support/property.js';
import { claimsOf, type Pair } from '../pair.js';
import { listed } from './declared.js';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const KINDS = ['token', 'flux'];
// Each role allows listing one resource, so that every right shows on its own.
const RESOURCES = ['pods', 'services'];
const NAMESPACES = ['apps', 'default'];

const right = fc.record({
  resource: fc.constantFrom(...RESOURCES),
  namespace: fc.constantFrom(...NAMESPACES, undefined),
});
const kind = fc.constantFrom(...KINDS);
const add = fc.record({ do: fc.constant('add'), kind, right });
const change = fc.record({
  do: fc.constant('change'),
  renewer: fc.constantFrom('anchor', 'rolling'),
  consumers: fc.uniqueArray(
    fc.record({ kind, rights: fc.uniqueArray(right, { maxLength: 2, selector: (one) => one.resource }) }),
    {
      minLength: 1,
      selector: (one) => one.kind,
    },
  ),
});
const step = fc.oneof(
  add,
  change,
  ...['rotate', 'renew', 'unbind', 'revoke', 'remove'].map((name) => fc.constant({ do: name })),
);

export function historyCases(pair: Pair, numRuns: number) {
  let runs = 0;

  it('keeps every token to the rights that are reported, through any history', { timeout: 600_000 }, async () => {
    await pair.east.apply(
      RESOURCES.map((resource) => ({
        apiVersion: 'rbac.authorization.k8s.io/v1',
        kind: 'ClusterRole',
        metadata: { name: `list-${resource}` },
        rules: [{ apiGroups: [''], resources: [resource], verbs: ['list'] }],
      })),
    );
    const history = fc.tuple(change, fc.array(step, { minLength: 7, maxLength: 7 }));
    await fc.assert(
      fc.asyncProperty(history, ([first, rest]) => play(pair, `history-${runs++}`, [first, ...rest, { do: 'remove' }])),
      { numRuns, endOnFailure: true },
    );
  });
}

/** What a token can list, asked of the remote. */
async function measure(pair: Pair, token: string) {
  const questions = RESOURCES.flatMap((resource) =>
    [...NAMESPACES, 'kube-public'].map((namespace) => [resource, namespace]),
  );
  const fresh = pair.uncached(token);
  const answers = questions.map(async ([resource, namespace]) => {
    const { status } = await pair.east.request('GET', `/api/v1/namespaces/${namespace}/${resource}`, undefined, {
      token: fresh,
    });
    return status === 200 ? `${resource} in ${namespace}` : [];
  });
  return (await Promise.all(answers)).flat().sort();
}

function expand(rights: { name: string; namespace?: string }[]) {
  const each = rights.flatMap(({ name, namespace }) =>
    (namespace ? [namespace] : [...NAMESPACES, 'kube-public']).map(
      (where) => `${name.replace('list-', '')} in ${where}`,
    ),
  );
  return [...new Set(each)].sort();
}

async function play(pair: Pair, name: string, steps) {
  const { controlPlane, remote } = pair.admins;
  /** `ended` is set by a step that promises to end the token. Any other lasts as long as its handle. */
  const seen = new Map<string, { kind: string; ended: boolean }>();
  const end = (ends = (_kind: string) => true) => seen.forEach((one) => (one.ended ||= ends(one.kind)));
  let link;
  let isRevoked = false;

  const actions = {
    async add({ kind, right: { resource, namespace } }) {
      const roles = { consumers: [kind], clusterRoles: [`list-${resource}`], clusterWide: !namespace };
      if (isRevoked) await expect(pair.add(name, name, roles)).rejects.toMatchObject({ code: 'link-account-gone' });
      else ({ link } = await pair.add(name, name, roles));
    },
    async change({ renewer, consumers }) {
      const declared = consumers.map(({ kind, rights }) => ({
        for: kind,
        namespace: 'apps',
        rights: rights.map(({ resource, namespace }) => ({
          clusterRole: `list-${resource}`,
          ...(namespace ? { namespaces: [namespace] } : { clusterWide: true }),
        })),
      }));
      ({ link } = await pair.apply(pair.manifest(name, name, declared, { renewer })));
      isRevoked = false;
      end((kind) => !consumers.some((one) => one.kind === kind));
    },
    async rotate() {
      if (link) ({ link } = await pair.rekey(name, name, isRevoked));
      isRevoked = false;
      end();
    },
    renew: async () =>
      reconcileLinks(controlPlane, await listSources(controlPlane, name), { verify: true, early: 'requested' }),
    async unbind() {
      const selector = `labelSelector=kubecred/link-id=${link?.id},!kubecred/generation`;
      await bodyOf(pair.east.request('DELETE', `${RBAC}/namespaces/apps/rolebindings?${selector}`));
    },
    async revoke() {
      const selector = `labelSelector=kubecred/link-id=${link?.id}`;
      await bodyOf(pair.east.request('DELETE', `/api/v1/namespaces/apps/serviceaccounts?${selector}`));
      isRevoked = Boolean(link);
      end();
    },
    async remove() {
      if (link) await removeLink(controlPlane, remote, await pair.removal(name, name));
      [link, isRevoked] = [undefined, false];
      end();
    },
  };

  for (const [index, one] of steps.entries()) {
    await actions[one.do](one);
    const published = new Set<string>();
    for (const { for: kind, name: secret, worker } of link && !isRevoked ? link.consumers : []) {
      const { token } = await pair.secret('apps', secret);
      // As a worker with `edit` could, with no handle.
      const path = `/api/v1/namespaces/apps/serviceaccounts/${worker.name}/token`;
      const unbound = (await bodyOf(pair.east.request('POST', path, { spec: {} }))).status.token;
      for (const each of [token, unbound]) if (!seen.has(each)) seen.set(each, { kind, ended: false });
      published.add(token);
    }
    const check = async () => {
      const report = link && (await listed(pair, name));
      if (isRevoked) expect(report.health).toBe('revoked');
      for (const { kind, rights } of one.consumers ?? []) {
        const asked = rights.map(({ resource, namespace }) => ({ name: resource, namespace }));
        expect(expand(report.targets.find(({ consumer }) => consumer === kind).rights)).toEqual(expand(asked));
      }
      for (const [token, { kind, ended }] of seen) {
        const target = report?.targets.find(({ consumer }) => consumer === kind);
        const handle = claimsOf(token)['kubernetes.io'].secret?.name;
        const isSuperseded = !published.has(token) && handle && handle !== link?.renewer.name;
        const expected = ended || isSuperseded ? [] : expand(target.rights);
        expect(await measure(pair, token), `step ${index} (${one.do}), a token of ${kind}`).toEqual(expected);
      }
    };
    // The remote's authorizer follows its store a moment later.
    await vi.waitFor(check, { timeout: 20_000, interval: 200 });
  }
}
