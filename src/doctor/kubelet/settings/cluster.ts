import * as v from 'valibot';
import { type ProbeClient, unanswered } from '../client.js';
import { type ProgramFlags, parseFlagz, settingOf } from './flags.js';
import { containerFlags } from './manifest.js';
import type { ProgramSettings } from './settings.js';

/** As kubeadm and RKE2 label the API server's static pod, and as kOps and Talos do. */
const LABELS = ['component=kube-apiserver', 'k8s-app=kube-apiserver'];

const podsSchema = v.object({ items: v.array(v.looseObject({ metadata: v.object({ name: v.string() }) })) });

function toSettings(source: string, flags: ProgramFlags | undefined): ProgramSettings[] {
  return flags ? [{ source, isLocal: false, get: (flag) => settingOf(flags, flag) }] : [];
}

async function fromPods(client: ProbeClient, label: string): Promise<ProgramSettings[]> {
  const path = `/api/v1/namespaces/kube-system/pods?labelSelector=${encodeURIComponent(label)}`;
  const pods = (await client.tryGet({ path }, podsSchema))?.items ?? [];
  return pods.flatMap((value) =>
    toSettings(
      `Pod kube-system/${value.metadata.name}`,
      containerFlags('kube-apiserver', { value, originOf: () => undefined }),
    ),
  );
}

async function fromFlagz(client: ProbeClient): Promise<ProgramSettings[]> {
  const answer = await client.ask({ path: '/flagz', headers: { accept: 'text/plain' } }).catch(unanswered);
  return answer?.status === 200 ? toSettings("The API server's /flagz", parseFlagz(answer.body.toString())) : [];
}

/** The flags of each API server, as far as the cluster shows them to the caller. */
export async function findApiServerSettings(client: ProbeClient): Promise<ProgramSettings[]> {
  const found = await Promise.all([...LABELS.map((label) => fromPods(client, label)), fromFlagz(client)]);
  return found.find((settings) => settings.length > 0) ?? [];
}
