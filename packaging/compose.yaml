# One broker, for clients on this machine. In this directory:
#   echo "KEROLOX_PASSWORD=$(openssl rand -hex 16)" >.env
#   docker compose up --detach
name: kerolox

services:
  kerolox:
    build:
      context: ..
      dockerfile: packaging/Dockerfile
    restart: unless-stopped
    stop_grace_period: 90s
    ports:
      - 127.0.0.1:8081:8081
      - 127.0.0.1:9092:9092
      - 127.0.0.1:5672:5672
      - 127.0.0.1:9876:9876
      - 127.0.0.1:10909:10909
      - 127.0.0.1:10911:10911
      - 127.0.0.1:10914:10914
    configs:
      - source: broker
        target: /etc/kerolox/broker.conf
    volumes:
      - store:/var/lib/kerolox
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
      - seccomp=seccomp.json
    ulimits:
      memlock: 134217728
      nofile: 131072

configs:
  broker:
    content: |
      storePathRootDir=/var/lib/kerolox
      brokerIP1=${KEROLOX_ADDRESS:-127.0.0.1}
      authenticationEnabled=true
      authorizationEnabled=true
      initAuthenticationUser={"username":"admin","password":"${KEROLOX_PASSWORD:?set it to a password of letters and digits for the user admin}"}

volumes:
  store:
