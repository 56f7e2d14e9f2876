<job>
  <executable>/usr/bin/wc</executable>
  <argument>-w</argument>
  <stdin>words.txt</stdin>
  <stdout>count.txt</stdout>
  <maxMemory>200</maxMemory>
</job>
