{{- if include "registry.rendered" . }}
{{- $internal := .Values.registry.internal }}
{{- $settings := $internal.settings }}
{{- $global := .Values.global.modules | default dict }}
{{- $host := $settings.ingressHost | default ($global.publicDomainTemplate | default "" | replace "%s" "registry") }}
{{- if and $host $internal.store.enabled (dig "storage" "publish" true $settings) }}
{{- $https := $settings.https | default $global.https | default dict }}
{{- $mode := $https.mode | default "CertManager" }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "registry.metadata" (list "registry-push" "registry-storage") | nindent 2 }}
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "600"
    nginx.ingress.kubernetes.io/proxy-ssl-secret: d8-system/registry-storage-ingress-client
    nginx.ingress.kubernetes.io/proxy-ssl-verify: "on"
    nginx.ingress.kubernetes.io/proxy-ssl-name: registry.d8-system.svc
    {{- with $settings.whitelistSourceRanges }}
    nginx.ingress.kubernetes.io/whitelist-source-range: {{ join "," . | quote }}
    {{- end }}
    {{- if eq $mode "CertManager" }}
    # An annotation, not a Certificate, so that the chart installs where cert-manager is absent.
    cert-manager.io/cluster-issuer: {{ dig "certManager" "clusterIssuerName" "letsencrypt" $https | quote }}
    {{- end }}
spec:
  {{- with $settings.ingressClass | default $global.ingressClass }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if has $mode (list "CertManager" "CustomCertificate") }}
  tls:
    - hosts: [{{ quote $host }}]
      secretName: {{ eq $mode "CertManager" | ternary "registry-push-tls" (dig "customCertificate" "secretName" "" $https) | quote }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /v2
            pathType: Prefix
            backend:
              service:
                name: registry-push
                port: {number: 4283}
{{- end }}
{{- end }}
