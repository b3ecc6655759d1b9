# Prometheus alert rules. They expect the scrape job to be named kerolox.
groups:
  - name: kerolox
    rules:
      - alert: KeroloxDown
        expr: up{job="kerolox"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: >-
            Check that the process is running, and read its log. If it is, Prometheus's page of targets has the
            status: 401 is a wrong login, 403 a name missing from httpHostNames, and 503 a store that is not open.

      - alert: KeroloxProblem
        expr: kerolox_problems > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node_id }} has a problem"
          description: Open the console at {{ $labels.instance }}. Its first lines name each problem and its remedy.

      - alert: KeroloxNotReady
        expr: kerolox_ready == 0 and on (instance) kerolox_problems == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node_id }} is not ready for clients"
          description: Get /readyz from {{ $labels.instance }} for the reason, and read the broker's log.

      - alert: KeroloxSendsFailing
        expr: rate(kerolox_failed_sends_total[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node_id }} is refusing sends"
          description: Look in the console for a full or failed disk, or for too few replicas in sync.

      - alert: KeroloxSendsSlow
        expr: >-
          histogram_quantile(0.99, rate(rocketmq_rpc_latency_milliseconds_bucket{job="kerolox"}[5m])) > 100
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 1% of sends to {{ $labels.node_id }} take over 100 ms
          description: >-
            If a core is busy in the console, spread the load over more queues. Otherwise check the disk with
            iostat -x, and the network to any synchronous slave.

      - alert: KeroloxCoreBusy
        expr: rate(kerolox_core_cpu_seconds_total[5m]) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Core {{ $labels.core }} of {{ $labels.node_id }} is over 90% busy
          description: >-
            If the other cores are idle, give the busiest topic more queues. If they are not, add cores or a broker.

      - alert: KeroloxDiskFilling
        expr: >-
          kerolox_disk_free_bytes / kerolox_disk_size_bytes < 0.15
          or (
            predict_linear(kerolox_disk_free_bytes[1h], 4 * 3600) < 0
            and kerolox_disk_free_bytes / kerolox_disk_size_bytes < 0.5
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The disk of {{ $labels.node_id }} is over 85% full, or will be full in 4 hours
          description: Shorten fileReservedTime or the largest topics' retention, or add space. A full disk refuses sends.

      - alert: KeroloxReplicaDisconnected
        # A master stops listing a slave that it no longer waits for.
        expr: >-
          max_over_time(kerolox_replica_connected[6h])
          unless kerolox_replica_connected == 1
          unless on (instance) kerolox_info{role="SLAVE"}
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Slave {{ $labels.broker_id }} of {{ $labels.node_id }} is not connected
          description: Start it, or read its log for why it cannot reach the master's haListenPort.

      - alert: KeroloxReplicaOutOfSync
        # An asynchronous master counts no slave as in sync.
        expr: >-
          kerolox_replica_in_sync == 0 and kerolox_replica_connected == 1
          and on (instance) kerolox_info{role="SYNC_MASTER"}
          or kerolox_replica_behind_bytes > 256e6
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Slave {{ $labels.broker_id }} of {{ $labels.node_id }} is not keeping up
          description: If kerolox_replica_behind_bytes is not falling, check the slave's disk and the network between them.

      - alert: KeroloxGroupHasNoMembers
        expr: >-
          sum by (instance, node_id, consumer_group) (rocketmq_consumer_lag_messages{job="kerolox"}) > 0
          and on (instance, consumer_group) rocketmq_consumer_connections == 0
          unless on (instance) kerolox_info{role="SLAVE"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer_group }} has {{ $value }} messages waiting and no consumer"
          description: Start the consumer before retention deletes them. If the group is retired, delete it.

      - alert: KeroloxGroupBehind
        expr: >-
          rocketmq_consumer_lag_latency_milliseconds{job="kerolox"} / 1000 > 300
          and on (instance, consumer_group) rocketmq_consumer_connections > 0
          unless on (instance) kerolox_info{role="SLAVE"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer_group }} is {{ $value | humanizeDuration }} behind on {{ $labels.topic }}"
          description: >-
            Open the group in the console at {{ $labels.instance }}, which says if it is stuck and why. If it is only
            slow, add consumers.

      - alert: KeroloxDeadLetters
        expr: kerolox_dead_letters > 0 unless on (instance) kerolox_info{role="SLAVE"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer_group }} has given up on {{ $value }} messages"
          description: Fix what made them fail, then re-drive them from the group's page in the console.

      - alert: KeroloxQueueHasNoConsumers
        expr: >-
          rabbitmq_queue_messages_ready{job="kerolox", vhost!=""} > 0
          and rabbitmq_queue_consumers == 0
          and increase(kerolox_queue_messages_out_total[10m]) == 0
          unless on (instance) kerolox_info{role="SLAVE"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} in {{ $labels.vhost }} has {{ $value }} messages waiting and no consumer"
          description: >-
            Start the consumer. If the queue is retired, delete it with kerolox queue delete. If it is meant to hold
            messages, as a delay queue is, leave it out of this rule.

      - alert: KeroloxRequestsDenied
        expr: rate(kerolox_denied_requests_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node_id }} keeps refusing requests for want of a login or a right"
          description: Find the client in the broker's log, and correct its credentials or its user's rights.
