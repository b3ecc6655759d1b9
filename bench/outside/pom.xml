<?xml version="1.0" encoding="UTF-8"?>
<!-- Apache RocketMQ's examples, which include its load tool. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>kerolox</groupId>
  <artifactId>apache-load-tool</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <peer.version>5.5.0</peer.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-example</artifactId>
      <version>${peer.version}</version>
    </dependency>
  </dependencies>
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
      </plugin>
    </plugins>
  </build>
</project>
