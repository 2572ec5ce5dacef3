import * as v from 'valibot';
import { apiPath } from '../../kube/api.js';
import { KubecredError } from '../../core/error.js';
import { printable } from '../../core/text.js';
import { type Result, warn } from '../result.js';
import { ANONYMOUS } from '../evidence/username.js';
import { wholeIdentity } from './advice.js';
import type { ProbeClient } from './client.js';
import { reviewAccess } from './reviews.js';
import type { ProgramSettings } from './settings/settings.js';

const configzSchema = v.object({
  kubeletconfig: v.object({
    authentication: v.optional(v.object({ anonymous: v.optional(v.object({ enabled: v.optional(v.boolean()) })) })),
    authorization: v.optional(v.object({ mode: v.optional(v.string()) })),
  }),
});

const FIRST = 'First do each of steps 1 to 3 that is not in place, or logs and exec will stop working:';
const NOBODY = { user: ANONYMOUS, groups: ['system:unauthenticated'] };
const READ_PROXY = 'get proxy';
const FURTHER_RIGHTS = ['create proxy', 'get log', 'get pods', 'get configz', 'get stats', 'get metrics'];

interface Grant {
  readonly right: string;
  readonly reason: string;
}

/** How well a kubelet is guarded. A field is absent where that could not be learned. */
export interface Exposure {
  readonly source?: string;
  readonly anonymous?: boolean;
  readonly mode?: string;
  readonly file?: ProgramSettings;
  readonly grants?: readonly Grant[];
}

async function findGrants(
  client: ProbeClient,
  name: string | undefined,
  rights: readonly string[],
): Promise<Grant[] | undefined> {
  const reviews = await Promise.all(
    rights.map(async (words) => {
      const [verb = '', subresource] = words.split(' ');
      const review = await reviewAccess(client, NOBODY, { verb, resource: 'nodes', subresource, name });
      return review && { ...review, right: `${verb} nodes/${subresource}` };
    }),
  );
  return reviews.every((review) => review !== undefined) ? reviews.filter(({ allowed }) => allowed) : undefined;
}

/** What the running kubelet reports wins over the user's file. Its /flagz ignores the config file, so it is not read. */
export async function loadExposure(
  client: ProbeClient,
  node: string | undefined,
  file: ProgramSettings | undefined,
): Promise<Exposure> {
  const [configz, grants] = await Promise.all([
    node === undefined
      ? undefined
      : client.tryGet({ path: apiPath`/api/v1/nodes/${node}/proxy/configz` }, configzSchema),
    findGrants(client, node, [READ_PROXY]),
  ]);
  const running = configz?.kubeletconfig;
  const guard = running
    ? {
        source: "The kubelet's /configz",
        anonymous: running.authentication?.anonymous?.enabled,
        mode: running.authorization?.mode,
      }
    : exposureOf(file);
  const further = guard.anonymous && grants?.length === 0 ? await findGrants(client, node, FURTHER_RIGHTS) : undefined;
  return { ...guard, file, grants: further ?? grants };
}

export function exposureOf(file: ProgramSettings | undefined): Exposure {
  const anonymous = file?.get('anonymous-auth')?.value;
  return {
    source: file?.source,
    anonymous: anonymous ? anonymous === 'true' : undefined,
    mode: file?.get('authorization-mode')?.value,
    file,
  };
}

function describeMode({ source, anonymous, mode = '' }: Exposure): string {
  const state = anonymous === undefined ? '' : `, and anonymous access ${anonymous ? 'on' : 'off'}`;
  return `${source} has the authorization mode ${printable(mode, 50)}${state}`;
}

function alwaysAllow(client: ProbeClient, kubelet: string, exposure: Exposure): KubecredError {
  const { anonymous, file } = exposure;
  const who = anonymous ? 'anyone who reaches its port' : 'anyone with a valid credential';
  return new KubecredError('kubelet-always-allow', `${kubelet} lets ${who} run commands in its pods`, {
    evidence: [describeMode(exposure)],
    origin: file?.get('authorization-mode')?.origin,
    fix: [
      FIRST,
      wholeIdentity(client),
      '4. Restart each kubelet with --authorization-mode=Webhook and --anonymous-auth=false, or in its configuration file:',
      '  authentication:\n    anonymous:\n      enabled: false\n  authorization:\n    mode: Webhook',
    ].join('\n'),
  });
}

function anonymousAllowed(
  client: ProbeClient,
  { source, anonymous }: Exposure,
  grants: readonly Grant[],
): KubecredError {
  const bindings = new Set(grants.flatMap(({ reason }) => /ClusterRoleBinding "([^"]+)"/.exec(reason)?.[1] ?? []));
  const edits = [...bindings].map((name) => client.command('kubectl', 'edit', `clusterrolebinding/${name}`));
  return new KubecredError(
    'kubelet-anonymous-allowed',
    'callers without credentials are granted rights on the kubelet API',
    {
      evidence: [
        `${ANONYMOUS} may ${grants.map(({ right }) => right).join(', ')}`,
        ...new Set(grants.flatMap(({ reason }) => (reason ? [printable(reason, 300)] : []))),
        ...(anonymous === undefined
          ? []
          : [
              `${source} has anonymous access ${anonymous ? 'on' : 'off, but other kubelets or the API server may have it on'}`,
            ]),
      ],
      fix: [
        FIRST,
        wholeIdentity(client),
        `4. Take ${ANONYMOUS} and system:unauthenticated out of what grants the rights${edits.length > 0 ? ':' : '.'}`,
        ...edits,
      ].join('\n'),
    },
  );
}

/** Warnings about the two workarounds that make logs work by opening the kubelet. */
export function judgeExposure(client: ProbeClient, kubelet: string, exposure: Exposure): Result[] {
  // An API server that authorizes everything says yes without a reason, and lets no anonymous caller in itself.
  const grants = exposure.grants?.filter(({ reason }) => exposure.anonymous === true || reason !== '') ?? [];
  return [
    ...(exposure.mode === 'AlwaysAllow' ? [alwaysAllow(client, kubelet, exposure)] : []),
    ...(grants.length > 0 ? [anonymousAllowed(client, exposure, grants)] : []),
  ].map(warn);
}

/** Evidence for a kubelet that works: how it is guarded, and what was not checked. */
export function describeExposure(exposure: Exposure): string[] {
  const { mode, grants } = exposure;
  const unchecked = [
    ...(mode ? [] : ["the kubelet's authorization mode"]),
    ...(grants ? [] : [`the rights of ${ANONYMOUS}`]),
  ];
  return [
    ...(mode && mode !== 'AlwaysAllow' ? [describeMode(exposure)] : []),
    ...(unchecked.length > 0 ? [`Could not be checked: ${unchecked.join(', and ')}`] : []),
  ];
}
