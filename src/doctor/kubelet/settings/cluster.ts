import * as v from 'valibot';
import { type Inquiry, unanswered } from '../inquiry.js';
import { type Flags, parseFlagz, settingOf } from './flags.js';
import { containerFlags } from './manifest.js';
import type { Settings } from './settings.js';

/** As kubeadm and RKE2 label the API server's static pod, and as kOps and Talos do. */
const LABELS = ['component=kube-apiserver', 'k8s-app=kube-apiserver'];

const podsSchema = v.object({ items: v.array(v.looseObject({ metadata: v.object({ name: v.string() }) })) });

function toSettings(source: string, flags: Flags | undefined): Settings[] {
  return flags ? [{ source, isLocal: false, get: (flag) => settingOf(flags, flag) }] : [];
}

async function fromPods(inquiry: Inquiry, label: string): Promise<Settings[]> {
  const path = `/api/v1/namespaces/kube-system/pods?labelSelector=${encodeURIComponent(label)}`;
  const pods = (await inquiry.tryGet({ path }, podsSchema))?.items ?? [];
  return pods.flatMap((value) =>
    toSettings(
      `Pod kube-system/${value.metadata.name}`,
      containerFlags('kube-apiserver', { value, originOf: () => undefined }),
    ),
  );
}

async function fromFlagz(inquiry: Inquiry): Promise<Settings[]> {
  const answer = await inquiry.ask({ path: '/flagz', headers: { accept: 'text/plain' } }).catch(unanswered);
  return answer?.status === 200 ? toSettings("The API server's /flagz", parseFlagz(answer.body.toString())) : [];
}

/** The flags of each API server, as far as the cluster shows them to the caller. */
export async function findApiServerSettings(inquiry: Inquiry): Promise<Settings[]> {
  const found = await Promise.all([...LABELS.map((label) => fromPods(inquiry, label)), fromFlagz(inquiry)]);
  return found.find((settings) => settings.length > 0) ?? [];
}
