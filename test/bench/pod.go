package main

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// realistic gives a pod the bulk of one from an ordinary chart: about 4 KB stored, managedFields included.
func realistic(p *corev1.Pod) {
	for _, key := range []string{"name", "instance", "version", "component", "part-of", "managed-by"} {
		p.Labels["app.kubernetes.io/"+key] = "storefront"
	}
	p.Annotations = map[string]string{"checksum/config": fmt.Sprintf("%064d", 0)}
	c := &p.Spec.Containers[0]
	for i := range 12 {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "https://service.example.test/path"})
	}
	c.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("128Mi")}
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8080)}}}
	c.LivenessProbe = c.ReadinessProbe
	for _, name := range []string{"config", "tls", "token"} {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/" + name})
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}})
	}
}
