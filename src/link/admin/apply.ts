// Carries out a plan. Whatever is in use keeps working until its replacement is proved, saved and published, so any
// write can be the last before a crash.
import { formatDuration } from '../../core/duration.js';
import { amend, hasCode, ignoring, KubecredError } from '../../core/error.js';
import { deleteObjects, describeObject, type Writer } from '../../kube/objects.js';
import { linkCommand } from '../names.js';
import { type LinkState, reconcileLink } from '../reconcile.js';
import { checkRenewerToken, isRecord } from '../record.js';
import { saveStatus } from '../report.js';
import type { Remote } from '../remote.js';
import { createFederatedRenewer } from '../renewers/federated.js';
import { createStoredRenewer } from '../renewers/stored.js';
import { CLOCK_TOLERANCE } from '../schedule.js';
import { secretRef } from '../secrets.js';
import { loadSource } from '../store.js';
import type { Admins } from './admins.js';
import { handOver } from './bindings.js';
import type { Draft } from './draft.js';
import { explainTrust } from './federation.js';
import { openRemote } from './generation.js';
import { createConsumerSecrets, installControllerObjects, saveRecord, saveResource } from './install.js';
import { applyAll } from './objects.js';
import { hasChanges } from './plan.js';
import type { LinkPlan } from './link-plan.js';
import { planCompanions } from './plan-local.js';
import { type Generation, planAttestation } from './plan-remote.js';
import { discardGeneration, prove, provisionAccess, provisionStored, retrying, type Tokens } from './provision.js';
import { warnOfLegacyTokens } from './sweep.js';

export interface Applied extends LinkState {
  readonly draft: Draft;
  /** Those that the plan could not know. */
  readonly warnings: readonly string[];
}

type Writers = Readonly<Record<keyof Admins, Writer>>;

// A remote that could not read the issuer's keys tries again every 10 s.
const DISCOVERY_RETRY_MS = 15_000;

async function establishStored(
  writers: Writers,
  remote: Remote,
  plan: LinkPlan,
  generation: Generation,
): Promise<void> {
  const { controlPlane: here, remote: there } = writers;
  const { link, tokens } = await provisionStored(there, remote, plan, generation).catch(async (error: unknown) => {
    if (!plan.kept) await discardGeneration(there).catch(() => {});
    throw error;
  });
  await applyAll(there, planAttestation(plan.draft));
  await installControllerObjects(here, plan);
  await createConsumerSecrets(here, plan, tokens);
  // A record without its Link is not renewed.
  await saveResource(here, plan);
  await saveRecord(here, plan, link);
}

async function establishFederated(writers: Writers, remote: Remote, plan: LinkPlan): Promise<void> {
  const { controlPlane: here, remote: there } = writers;
  const { draft } = plan;
  await installControllerObjects(here, plan);
  await provisionAccess(there, plan);
  await applyAll(there, planAttestation(draft));
  const renewer = createFederatedRenewer(here, remote, draft);
  const attempt = (): Promise<Tokens> =>
    prove(renewer, draft.consumers).catch(async (error: unknown) =>
      Promise.reject(await explainTrust(writers, draft, error)),
    );
  const isNewlyPublic = here.created.some(({ kind }) => kind === 'ClusterRoleBinding');
  const isTransient = (error: unknown): boolean =>
    isNewlyPublic && hasCode(error, 'link-trust-keys', 'link-issuer-private');
  const tokens = await retrying(here.signal, attempt, isTransient, DISCOVERY_RETRY_MS);
  await createConsumerSecrets(here, plan, tokens);
  await saveResource(here, plan);
  if (plan.source.record) await deleteObjects(here, [secretRef(draft)]);
}

/** Fails with the cause if the link has been revoked. */
async function checkNotRevoked(remote: Remote, { applied }: LinkPlan): Promise<void> {
  if (!isRecord(applied)) return;
  checkRenewerToken(applied);
  const consumers = applied.consumers.map((consumer) => ({ ...consumer, seconds: 600 }));
  await prove(createStoredRenewer(remote, applied), consumers);
}

/** Does what the controller would do next, which writes the consumers' Secrets. */
function publishAll(admins: Admins, remote: Remote, { draft, options, isIncomplete }: LinkPlan): Promise<LinkState> {
  const early = options.rekey && draft.mode === 'federated' ? 'requested' : undefined;
  const attempt = async (): Promise<LinkState> => {
    const source = await loadSource(admins.controlPlane, draft);
    const state = await reconcileLink(admins.controlPlane, source, { verify: true, early, remote });
    if (!state.problem || (isIncomplete && state.problem.code === 'link-binding-gone')) return state;
    throw await explainTrust(admins, draft, state.problem);
  };
  // A conflict is a running controller that got there first.
  return retrying(admins.remote.signal, attempt, (error) => hasCode(error, 'link-binding-gone', 'conflict'));
}

function withLeftovers(error: unknown, { draft, source }: LinkPlan, { remote, controlPlane }: Writers): unknown {
  const evidence = Object.entries({ 'the remote': remote, 'the control plane': controlPlane }).flatMap(
    ([cluster, { created }]) => created.map((object) => `Already created on ${cluster}: ${describeObject(object)}`),
  );
  if (!(error instanceof KubecredError) || evidence.length === 0) return error;
  const hasObjects = [...remote.created, ...controlPlane.created].some(({ kind }) => kind !== 'Namespace');
  const remove = linkCommand('remove', draft, '--remote-context', 'CONTEXT');
  const giveUp = hasObjects && !source.record ? ` To give up the link instead:\n  ${remove}` : '';
  return amend(error, { evidence, fix: `${error.fix}\nOnce that is fixed, run this again.${giveUp}` });
}

export async function applyPlan(admins: Admins, plan: LinkPlan): Promise<Applied> {
  const { draft, effective, generation, options } = plan;
  const { verifyAddress = true, restoreOnly } = options;
  const writers = { controlPlane: { ...admins.controlPlane, created: [] }, remote: { ...admins.remote, created: [] } };
  const remote = await openRemote(admins.remote, effective, verifyAddress);
  try {
    if (hasChanges(plan)) {
      if (restoreOnly && !plan.kept) await checkNotRevoked(remote, plan);
      const namespaces = plan.remote.objects.filter(({ kind }) => kind === 'Namespace');
      await applyAll(writers.remote, namespaces);
      if (generation) await establishStored(writers, remote, plan, generation);
      else await establishFederated(writers, remote, plan);
    }
    const state = await publishAll(admins, remote, plan);
    // A ClientConfig comes last: one that cannot be loaded stops its operator.
    const link = state.link ?? effective;
    for (const consumer of draft.consumers) await applyAll(writers.controlPlane, planCompanions(link, consumer));
    await deleteObjects(admins.remote, plan.remote.stale);
    await handOver(admins.remote, plan.handovers, 'drop');
    if (plan.kept && generation) await applyAll(writers.remote, generation.rights);
    await deleteObjects(admins.controlPlane, plan.controlPlane.stale);
    if (hasChanges(plan) && verifyAddress) await saveStatus(admins.controlPlane, state).catch(ignoring('forbidden'));

    const { skew = 0, problem } = state;
    const warnings = [
      ...(await warnOfLegacyTokens(admins.remote, options.rekey ? draft.consumers : [])),
      problem && `${problem.message}. ${problem.fix}`,
      !verifyAddress && `The address ${draft.server} has not been tried.`,
      Math.abs(skew) > CLOCK_TOLERANCE && `The remote's clock and this one differ by ${formatDuration(skew)}.`,
    ];
    return { ...state, draft, warnings: warnings.filter((warning) => typeof warning === 'string') };
  } catch (error) {
    throw withLeftovers(error, plan, writers);
  } finally {
    await remote.close();
  }
}
